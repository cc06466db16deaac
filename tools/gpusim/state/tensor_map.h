#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace salicon::gpusim {

/// What the opaque bytes of a CUtensorMap hold here. Axes are innermost first.
struct TensorMap {
  static constexpr uint32_t kMaxRank = 5;
  static constexpr uint32_t kAlignment = 64;
  static constexpr uint32_t kMagic = 0x70616D54;

  uint64_t address = 0;
  /// In bytes. The first is the size of an element.
  std::array<uint64_t, kMaxRank> strides{};
  std::array<uint32_t, kMaxRank> lastIndices{};
  uint32_t magic = kMagic;
  /// With `isIm2col`, the channels and the pixels.
  std::array<uint16_t, kMaxRank> box{};
  std::array<int16_t, kMaxRank - 2> lowerCorner{};
  std::array<int16_t, kMaxRank - 2> upperCorner{};
  std::array<uint8_t, kMaxRank> traversalStrides{};
  uint8_t rank = 0;
  uint8_t swizzleBytes = 0;
  bool isIm2col = false;
  bool roundsToTensorFloat = false;

  int64_t extent(uint32_t axis) const { return int64_t{lastIndices[axis]} + 1; }
  uint32_t rowBytes() const { return box[0] * strides[0]; }
};

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

/// Bulk tensor copies and `wgmma` move shared memory in chunks of this size.
constexpr uint32_t kChunkBytes = 16;

/// Where a chunk of shared memory goes when chunks are swizzled within `span` bytes, 0 for none.
constexpr uint32_t swizzled(uint32_t address, uint32_t span) {
  return span == 0 ? address : address ^ (address >> 3 & (span - kChunkBytes));
}

}  // namespace salicon::gpusim
