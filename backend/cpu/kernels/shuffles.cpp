#include "backend/cpu/kernels/shuffles.h"

#include <tuple>
#include <utility>

namespace salicon::cpu {
namespace {

using kernel::Vector;

/// Transposes each square of 2 x 2 blocks of `block` lanes, whose rows are the two vectors.
std::pair<Vector, Vector> swapBlocks(const Vector& upper, const Vector& lower, int block) {
  const auto column = [&](int offset) {
    Vectors lanes;
    for (int i = 0; i < upper.lanes; ++i)
      lanes.push_back(extract((i & block) == 0 ? upper : lower, (i & ~block) + offset));
    return join(lanes);
  };
  const Vector left = column(0);
  return {left, column(block)};
}

}  // namespace

Vectors transposeSquare(Vectors vectors) {
  const auto count = static_cast<int>(vectors.size());
  for (int block = 1; block < count; block *= 2) {
    for (int i = 0; i < count; ++i) {
      if ((i & block) != 0) continue;
      std::tie(vectors[i], vectors[i + block]) = swapBlocks(vectors[i], vectors[i + block], block);
    }
  }
  return vectors;
}

Vectors interleave(const Vectors& vectors) {
  const auto count = static_cast<int>(vectors.size());
  const int lanes = vectors.front().lanes;
  Vectors packed;
  for (int first = 0; first < count * lanes; first += lanes) {
    Vectors elements;
    for (int i = first; i < first + lanes; ++i)
      elements.push_back(extract(vectors[i % count], i / count));
    packed.push_back(join(elements));
  }
  return packed;
}

Vector sumOfEach(Vectors vectors) {
  for (auto block = static_cast<int>(vectors.size() / 2); block > 0; block /= 2) {
    for (int i = 0; i < block; ++i) {
      const auto [left, right] = swapBlocks(vectors[i], vectors[i + block], block);
      vectors[i] = left + right;
    }
  }
  return vectors.front();
}

}  // namespace salicon::cpu
