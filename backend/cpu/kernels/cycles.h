#pragma once

#include "backend/common/matmul.h"
#include "backend/cpu/kernels/runs.h"

// What the CPU's templates for contractions share, so that their estimates can be compared.
namespace salicon::cpu {

/// Of a typical core. It only turns cycles into seconds.
inline constexpr double kCyclesPerSecond = 3e9;
/// To start one more kernel and wait for it.
inline constexpr double kLaunchCycles = 1000;
/// To load a vector that is not in the nearest cache, and store it.
inline constexpr double kCopyCycles = 2;
/// The same, where squares of them are transposed on the way.
inline constexpr double kTransposedCopyCycles = 4;
/// For each lane of an access whose lanes are no neighbours.
inline constexpr double kScatteredCycles = 1.5;

inline double real(int64_t count) { return static_cast<double>(count); }

/// Cycles for one term of a tile, on a core with two FMA units of four cycles' latency. Loads
/// overlap with the arithmetic, but not perfectly, and a vector comes from further than a scalar.
inline double cyclesPerStep(int64_t rows, int64_t vectors) {
  return std::max(0.5 * static_cast<double>(rows * vectors), 4.0) +
         0.2 * static_cast<double>(rows) + 0.2 * static_cast<double>(vectors) + 0.5;
}

/// Asks for the cache lines of so many elements from an address on.
inline void prefetchRun(kernel::Builder& b, const kernel::Address& first, int64_t elements) {
  constexpr int64_t kCacheLineBytes = 64;
  const int64_t line = kCacheLineBytes / bytesOf(b.array(first.array).dtype);
  for (int64_t i = 0; i < elements; i += line)
    b.emit(kernel::Prefetch{{first.array, first.offset + i}});
}

/// The least size that cuts `count` into as few pieces as a size of `most` does.
inline int64_t evenShare(int64_t count, int64_t most) {
  return tilesIn(count, tilesIn(count, most));
}

/// The lanes of a register of accumulators that runs along `extent`.
inline int accumulatorLanes(const Matmul& matmul, Expr extent, const CpuTarget& target) {
  return std::min(lanesFor(target, upperBound(extent)),
                  target.vectorBytes / bytesOf(matmul.accumulator()));
}

}  // namespace salicon::cpu
