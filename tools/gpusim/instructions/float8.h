// Scalar conversions for the two 8-bit float formats.
#pragma once

#include "tools/gpusim/instructions/float16.h"

namespace salicon::gpusim {

/// The widening functions ignore all but the low 8 bits of their argument. e4m3 has no infinities,
/// and its only NaNs are all ones.
inline float widenE4M3(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7F;
  return widenHalf(magnitude == 0x7F ? kNan16 : (bits & 0x80) << 8 | magnitude << 7) * 0x1p8F;
}

inline float widenE5M2(uint32_t bits) { return widenHalf(bits << 8); }

/// Rounds to the nearest, and gives the largest finite number for anything beyond it.
template <uint32_t MantissaBits>
uint32_t nearestFloat8(float value) {
  constexpr uint32_t kBias = (1 << (6 - MantissaBits)) - 1;
  constexpr uint32_t kDropped = 23 - MantissaBits;
  constexpr uint32_t kLargest = MantissaBits == 3 ? 0x7E : 0x7B;
  // Beside this a float's last place is that of a subnormal result.
  constexpr uint32_t kPivot = (128 - kBias + kDropped) << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::fabs(value) + std::bit_cast<float>(kPivot)) - kPivot;
  const uint32_t carry = (1 << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
  const uint32_t normal = (magnitude - ((127 - kBias) << 23) + carry) >> kDropped;
  const uint32_t rounded = magnitude < (128 - kBias) << 23 ? subnormal : std::min(normal, kLargest);
  return std::isnan(value) ? 0x7F : rounded | (bits >> 24 & 0x80);
}

}  // namespace salicon::gpusim
