// Independent chains of fused multiply-adds on the widest vectors that it is compiled for.
#include <stdint.h>

#if defined(__AVX512F__)
enum { kBytes = 64, kChains = 24 };
#elif defined(__AVX__)
enum { kBytes = 32, kChains = 12 };
#else
enum { kBytes = 16, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(kBytes)));

/// Returns the floating-point operations that it did.
int64_t multiplyAndAdd(int64_t tripCount) {
  volatile Vector opaque = {0};
  const Vector factor = opaque + 0.5F;
  const Vector term = opaque + 1.0F;
  Vector sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = opaque;
  for (int64_t iteration = 0; iteration < tripCount; ++iteration) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = sums[chain] * factor + term;
  }
  for (int chain = 0; chain < kChains; ++chain) opaque = sums[chain];
  return tripCount * kChains * 2 * (kBytes / (int64_t)sizeof(float));
}
