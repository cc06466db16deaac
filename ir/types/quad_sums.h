#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace salicon {

/// x86 without VNNI multiplies bytes into sums of neighbouring pairs, of I16. If it adds those of
/// two instructions, each I16 has a *quad* of every eight channels: 0, 1, 4 and 5, or 2, 3, 6
/// and 7. This keeps the sum of each quad's positive weights, and of its negative ones.
class QuadSums {
 public:
  /// So much, times any U8, fits I16.
  static constexpr float kMostInI16 = 128;

  /// For `count` weights, of which those of neighbouring channels are `stride` apart.
  QuadSums(int64_t count, int64_t stride) : stride_(stride), sums_(count / 2 + 4 * stride) {}

  void add(int64_t index, float weight) { sums_[slot(index, weight)] += std::max(weight, -weight); }
  float largest() const { return std::ranges::max(sums_); }

  /// The weight, or as much of it as its quad still has room for in I16.
  float clamped(int64_t index, float weight) const {
    const float room = kMostInI16 - sums_[slot(index, weight)];
    return std::clamp(weight, -room, room);
  }

 private:
  size_t slot(int64_t index, float weight) const {
    const int64_t channel = index / stride_;
    return ((channel / 8 * 2 + channel % 4 / 2) * stride_ + index % stride_) * 2 + (weight < 0);
  }

  int64_t stride_;
  std::vector<float> sums_;
};

}  // namespace salicon
