#include "passes/quantization/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace salicon {
namespace {

struct Bin {
  double value;
  double count;
};

/// The sum of the squared errors on the U8 grid that covers `low` to `high`.
ActivationGrid gridOver(double low, double high, const std::vector<Bin>& bins) {
  ActivationGrid grid{.scale = (high - low) / UINT8_MAX};
  grid.zero = static_cast<int>(std::round(-low / grid.scale));
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, low, high);
    const double rounded = std::abs(value) < grid.scale / 2 ? value : grid.scale / std::sqrt(12);
    grid.noise += count * (clipped * clipped + rounded * rounded);
  }
  return grid;
}

}  // namespace

void Statistics::add(const Tensor& values) {
  const int64_t rows = values.extents()[0];
  const int64_t channels = values.extents()[1];
  sums_.resize(channels);
  squares_.resize(channels);
  const auto* value = reinterpret_cast<const float*>(values.data());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel, ++value) {
      ++counts_[std::bit_cast<uint32_t>(*value) >> 16];
      sums_[channel] += *value;
      squares_[channel] += static_cast<double>(*value) * *value;
    }
  }
  rows_ += rows;
}

Moments Statistics::moments() const {
  Moments result;
  const auto rows = static_cast<double>(rows_);
  for (size_t channel = 0; rows > 0 && channel < sums_.size(); ++channel) {
    const double mean = sums_[channel] / rows;
    result.means.push_back(static_cast<float>(mean));
    result.variances.push_back(static_cast<float>(squares_[channel] / rows - mean * mean));
  }
  return result;
}

std::optional<ActivationGrid> Statistics::bestGrid(DType codes) const {
  std::vector<Bin> bins;
  double low = 0;
  double high = 0;
  double signal = 0;
  for (uint32_t bits = 0; bits < counts_.size(); ++bits) {
    if (counts_[bits] == 0) continue;
    const double value = std::bit_cast<float>(bits << 16 | 0x8000);
    bins.push_back({value, static_cast<double>(counts_[bits])});
    low = std::min(low, value);
    high = std::max(high, value);
    signal += bins.back().count * value * value;
  }
  if (!std::isfinite(signal) || high - low < 0x1p-100) return std::nullopt;
  if (codes == DType::F8E4M3FN) {
    // Room for twice the largest costs a float no digits.
    constexpr double kNoiseOfFloat8 = 7e-4;
    return ActivationGrid{codes, std::max(high, -low) / 224, 0, kNoiseOfFloat8};
  }
  constexpr int kClippings = 12;
  ActivationGrid best = gridOver(low, high, bins);
  for (int i = 0; i < kClippings * kClippings; ++i) {
    const auto [below, above] = std::div(i, kClippings);
    const ActivationGrid grid =
        gridOver(low * std::pow(0.92, below), high * std::pow(0.92, above), bins);
    if (grid.noise < best.noise) best = grid;
  }
  best.noise /= signal;
  return best;
}

}  // namespace salicon
