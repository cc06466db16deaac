#pragma once

#include <cstdint>
#include <optional>

namespace salicon {

/// The families of kernels that can compute a contraction.
enum class Schedule : uint8_t {
  General,        ///< A reduction loop for each result. Always legal, on every target.
  VectorTiles,    ///< CPU: a tile of results held in vector registers.
  RegisterTiles,  ///< CUDA: operands staged in shared memory, a tile of results for each thread.
  TensorCores,    ///< CUDA: operands staged in shared memory, multiplied by `mma.sync`.
};

/// A piece of a matmul: `m` rows by `n` columns of results, each summed over `k` terms.
struct Tile {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool operator==(const Tile&) const = default;
};

/// A contiguous piece of a packed right operand, with K innermost. The panels of the same
/// columns follow one another. Zeros fill the last panels, so a schedule may read them whole.
struct Panel {
  int64_t n = 1;
  int64_t k = 1;
  bool operator==(const Panel&) const = default;
};

/// How a back end has chosen to compute a contraction.
struct KernelConfig {
  Schedule schedule = Schedule::General;
  /// What one CPU task or one CUDA block computes, and K that it takes at a time.
  Tile block;
  /// What one CPU thread, CUDA thread or warp holds in registers.
  Tile registers;
  std::optional<Panel> panel;
  /// The left operand is read this many neighbouring terms at a time, in the factor's type. The
  /// innermost depth axis, such as an image's three colours, is padded with zeros to a multiple.
  int64_t alignmentOfK = 1;
  /// The right operand is elementwise work on weights, such as dequantising them, which the
  /// schedule does as it reads them. Those weights are packed in its place.
  bool computesRhs = false;
  /// CUDA: the steps of K that shared memory holds at once.
  int stages = 1;
  /// CUDA: the blocks that share the depth of one tile. The last to finish adds up their sums.
  int splits = 1;
  bool operator==(const KernelConfig&) const = default;
};

/// A product with more tiles than this does not use split-K.
inline constexpr int64_t kMostSplitTiles = 256;

}  // namespace salicon
