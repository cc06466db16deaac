// The library is built for the baseline processor. Its lane loops are built again for AVX2 and
// AVX-512, and the choice is made as a kernel is decoded.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "tools/gpusim/state/kernel.h"

/// Precedes a loop over lanes whose rows are either the same or disjoint, never overlapping.
#ifdef __clang__
#define SALICON_LANE_LOOP _Pragma("clang loop vectorize(assume_safety)")
#else
#define SALICON_LANE_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

/// Precedes a short loop over values that should stay in the host's registers.
#define SALICON_UNROLL _Pragma("GCC unroll 16")

namespace salicon::gpusim {

enum class HostVectors : uint8_t { Baseline, Avx2, Avx512 };

/// The widest that this processor has, unless SALICON_SIM_VECTORS asks for less.
HostVectors hostVectors();

#ifdef __x86_64__
#define SALICON_AVX2 "avx2,fma,f16c,bmi,bmi2"
#define SALICON_AVX512 SALICON_AVX2 ",avx512f,avx512vl,avx512bw,avx512dq"

template <auto Function, typename... Arguments>
[[gnu::target(SALICON_AVX2), gnu::flatten]] void withAvx2(Arguments... arguments) {
  Function(arguments...);
}

template <auto Function, typename... Arguments>
[[gnu::target(SALICON_AVX512), gnu::flatten]] void withAvx512(Arguments... arguments) {
  Function(arguments...);
}
#endif

/// The fastest build of `Function` that this processor can run.
template <auto Function>
decltype(Function) vectorised() {
#ifdef __x86_64__
  if (hostVectors() == HostVectors::Avx512) return withAvx512<Function>;
  if (hostVectors() == HostVectors::Avx2) return withAvx2<Function>;
#endif
  return Function;
}

/// All ones if `lane` is in `lanes`, else zero: a select that vectorises.
inline uint32_t spread(LaneMask lanes, uint32_t lane) { return -((lanes >> lane) & 1); }

using Words4 = uint32_t __attribute__((vector_size(16)));
using Words8 = uint32_t __attribute__((vector_size(32)));
using Halves8 = uint16_t __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));

template <typename T>
T readAs(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void writeAs(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// Two runs of four words from anywhere, as one vector, and the reverse.
inline Words8 readPair(const void* low, const void* high) {
  return __builtin_shufflevector(readAs<Words4>(low), readAs<Words4>(high), 0, 1, 2, 3, 4, 5, 6, 7);
}

inline void writePair(void* low, void* high, Words8 words) {
  writeAs<Words4>(low, __builtin_shufflevector(words, words, 0, 1, 2, 3));
  writeAs<Words4>(high, __builtin_shufflevector(words, words, 4, 5, 6, 7));
}

/// Transposes the 4x4 matrix in the lower halves of four vectors, and that in the upper halves.
inline std::array<Words8, 4> transposeHalves(const std::array<Words8, 4>& in) {
  const auto low = [](Words8 a, Words8 b) {
    return __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
  };
  const auto high = [](Words8 a, Words8 b) {
    return __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
  };
  const Words8 evenLow = low(in[0], in[2]);
  const Words8 oddLow = low(in[1], in[3]);
  const Words8 evenHigh = high(in[0], in[2]);
  const Words8 oddHigh = high(in[1], in[3]);
  return {low(evenLow, oddLow), high(evenLow, oddLow), low(evenHigh, oddHigh),
          high(evenHigh, oddHigh)};
}

}  // namespace salicon::gpusim
