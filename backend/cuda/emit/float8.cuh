// The helpers for 8-bit floats, from sm_89 on. A kernel holds them as bytes.

#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 4
#error "8-bit floats from sm_89 on need the nvcc of CUDA 12.4 or later: see --nvcc"
#endif

template <bool IsE5M2>
HELPER float2 widenPair(unsigned short codes) {
  unsigned halves;
  if constexpr (IsE5M2) {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(codes));
  } else {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(codes));
  }
  float2 pair;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(halves));
  return pair;
}

// Rounds to the nearest, and saturates.
template <bool IsE5M2>
HELPER unsigned short narrowPair(float low, float high) {
  unsigned short codes;
  if constexpr (IsE5M2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
  }
  return codes;
}

template <bool IsE5M2>
HELPER float castFloat8(unsigned char code) {
  return widenPair<IsE5M2>(code).x;
}
template <bool IsE5M2>
HELPER unsigned char castFloat8(float value) {
  return narrowPair<IsE5M2>(value, 0);
}
template <bool IsE5M2, typename From, int N>
HELPER auto castFloat8(Vec<From, N> from) {
  using To = decltype(castFloat8<IsE5M2>(from[0]));
  if constexpr (N % 2 != 0) {
    Vec<To, N> each;
    FOR_LANES(N) each[lane] = castFloat8<IsE5M2>(from[lane]);
    return each;
  } else if constexpr (sizeof(To) == 1) {
    Vec<unsigned short, N / 2> pairs;
    FOR_LANES(N / 2) pairs[lane] = narrowPair<IsE5M2>(from[2 * lane], from[2 * lane + 1]);
    return bitcast<Vec<To, N>>(pairs);
  } else {
    const auto codes = bitcast<Vec<unsigned short, N / 2>>(from);
    Vec<float2, N / 2> pairs;
    FOR_LANES(N / 2) pairs[lane] = widenPair<IsE5M2>(codes[lane]);
    return bitcast<Vec<To, N>>(pairs);
  }
}

// Tensor cores keep only about 14 bits of a sum of such products, so it joins the accumulators
// outside them.
HELPER Vec<float, 4> mma_f8e4m3fn(Vec<unsigned, 4> a, Vec<unsigned, 2> b, Vec<float, 4> sums) {
  Vec<float, 4> c{};
  MMA("m16n8k32", "f32.e4m3.e4m3.f32", "+f");
  FOR_LANES(4) sums[lane] += c[lane];
  return sums;
}
