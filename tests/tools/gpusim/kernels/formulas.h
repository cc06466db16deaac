// Compiled for both the device and the host, whose results the tests compare.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define SALICON_ANYWHERE __host__ __device__ inline
#else
#define SALICON_ANYWHERE inline
#endif

namespace salicon::gpusim {

/// The most results that a formula gives.
constexpr int kResults = 32;

template <typename T>
SALICON_ANYWHERE void mathFunctions(T x, T y, T* out) {
  for (const T result : {std::exp(x), std::log(x), std::tanh(x), std::erf(x), std::pow(x, y),
                         std::sin(x), std::cos(x), std::fmod(x, y), std::sqrt(x), x / y,
                         std::log1p(x), std::atan(x), std::floor(x), std::ceil(x), std::rint(x),
                         std::fmax(x, y), std::fmin(x, y), std::copysign(x, y)}) {
    *out++ = result;
  }
#ifdef __CUDA_ARCH__
  *out = rsqrt(x);
#else
  *out = 1 / std::sqrt(x);
#endif
}

template <typename T>
SALICON_ANYWHERE void integerOperations(T a, T b, T* out) {
  const auto x = static_cast<uint64_t>(+a);
  const auto y = static_cast<uint64_t>(+b);
  const T divisor = b == 0 || b == T(-1) ? 3 : b;
  const int shift = b & (8 * sizeof(T) - 1);
  for (const T result : {T(x + y),
                         T(x - y),
                         T(x * y),
                         T(x * y + 5),
                         T(a / divisor),
                         T(a % divisor),
                         T(a / 7),
                         T(a % 11),
                         T(x << shift),
                         T(a >> shift),
                         T(a >> 3 & 15),
                         T(a & b),
                         T(a | ~b),
                         T(a ^ b),
                         T(a < b),
                         T(a >= b),
                         a < b ? a : b,
                         a < b ? b : a,
                         T(a > 0 ? x : -x),
                         T(static_cast<int8_t>(a)),
                         T(static_cast<uint16_t>(b)),
                         T(static_cast<float>(a) / 4),
                         T(static_cast<double>(b) / 4)}) {
    *out++ = result;
  }
}

/// On the host these are NVIDIA's own software versions of the instructions.
SALICON_ANYWHERE void halfOperations(float x, float y, float* out) {
  const __half a = __float2half(x);
  const __half b = __float2half(y);
  const __nv_bfloat16 c = __float2bfloat16(x);
  const __nv_bfloat16 d = __float2bfloat16(y);
  const __half2 pair = __hmul2(__floats2half2_rn(x, y), __halves2half2(b, b));
  for (const __half result :
       {a, __float2half_rz(x), __float2half_rd(x), __float2half_ru(x),
        __double2half(static_cast<double>(x) * y), __hadd(a, b), __hsub(a, b), __hmul(a, b),
        __hmax(a, b), __hmin_nan(a, b), __habs(a), __low2half(pair), __high2half(pair),
        __int2half_rd(static_cast<int>(__half2int_rz(a) * 3U)),
        __short2half_ru(__half2short_rz(b))}) {
    *out++ = __half2float(result);
  }
  for (const __nv_bfloat16 result :
       {c, __float2bfloat16_rz(x), __float2bfloat16_rd(x), __float2bfloat16_ru(x), __hadd(c, d),
        __hmul(c, d), __hmax(c, d)}) {
    *out++ = __bfloat162float(result);
  }
  *out = __hlt(a, b) ? 1 : 0;
}

}  // namespace salicon::gpusim
