// Scalar conversions for fp16, bf16 and tf32, in forms that vectorise where speed matters.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace salicon::gpusim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

constexpr uint32_t kHalfMantissaBits = 10;
constexpr uint32_t kBrainMantissaBits = 7;
constexpr uint32_t kNan16 = 0x7FFF;

/// The widening functions ignore the upper 16 bits of their argument.
inline float widenHalf(uint32_t bits) {
  const auto magnitude = static_cast<int32_t>(bits & 0x7FFF);
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

inline float widenBrain(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline uint32_t nearestHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  // Beside 0.5 a float's last place is 2^-24, which is the last place of a subnormal half.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  const uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const uint32_t rounded = magnitude < 0x38800000 ? subnormal : std::min(normal, 0x7C00U);
  return magnitude > 0x7F800000 ? kNan16 : rounded | (bits >> 16 & 0x8000);
}

inline uint32_t nearestBrain(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? kNan16 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// The 13 bits that are dropped carry into the rest from half way, or from above it to reach even.
inline uint32_t nearestTensorFloat(uint32_t bits, bool tiesAway) {
  const uint32_t carry = 0xFFF + ((tiesAway ? 1 : 0) | (bits >> 13 & 1));
  return (std::isnan(std::bit_cast<float>(bits)) ? 0x7FFFFFFF : bits + carry) & ~0x1FFFU;
}

/// Rounds once, in any direction, to the 16-bit format with that many mantissa bits.
inline uint32_t roundTo16(double value, uint32_t mantissaBits, Rounding rounding) {
  if (std::isnan(value)) return kNan16;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const uint32_t infinity = kNan16 >> mantissaBits << mantissaBits;
  if (std::isinf(value)) return sign | infinity;

  const int lowestExponent = 2 - (1 << (14 - mantissaBits));
  const int exponent = std::max(
      static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, lowestExponent);
  const auto scale = std::bit_cast<double>(uint64_t{1023 + mantissaBits - exponent} << 52);
  const double places = std::fabs(value) * scale;
  const bool nearest = rounding == Rounding::Nearest;
  const bool away = rounding == (sign != 0 ? Rounding::Down : Rounding::Up);
  const double whole = nearest ? std::nearbyint(places)
                       : away  ? std::ceil(places)
                               : std::floor(places);
  const uint32_t magnitude =
      ((exponent - lowestExponent) << mantissaBits) + static_cast<uint32_t>(whole);
  return sign | std::min(magnitude, nearest || away ? infinity : infinity - 1);
}

}  // namespace salicon::gpusim
