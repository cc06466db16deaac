#pragma once

#include <memory>

#include "backend/cuda/attention/block_layout.h"
#include "backend/cuda/attention/thread_tile.h"

namespace salicon::cuda {

/// A block's operands in shared memory.
struct StagedOperands {
  const AttentionMemory& memory;
  StagedTile queries;
  StagedTile keys;
  StagedTile values;
};

/// The two matmuls in a step of attention, from staged tiles to a thread's registers.
class BlockMatmuls {
 public:
  virtual ~BlockMatmuls() = default;

  /// The key of a tile whose features, or whose values, a line of shared memory is to hold.
  virtual Expr keyStagedAt(Expr line) const = 0;
  virtual Expr valueStagedAt(Expr line) const = 0;

  /// Once, when the queries are staged.
  virtual void prepare() {}
  /// Sets `scores` to the products of the queries and the step's keys.
  virtual void multiplyKeys(Expr step) = 0;
  /// Called once `scores` holds weights. If it returns true, a barrier must follow.
  virtual bool shareWeights() { return false; }
  /// Adds the weights times the step's values to `results`.
  virtual void addValues(Expr step) = 0;

  ThreadTile scores;
  ThreadTile results;
  /// The thread's.
  Expr keyGroup;
};

/// On `mma.sync`, in F16, BF16 or TF32.
std::unique_ptr<BlockMatmuls> fragmentMatmuls(kernel::Builder& b, const StagedOperands& staged,
                                              const AttentionTiling& tiling, DType operandType);
/// On multiply-adds of F32.
std::unique_ptr<BlockMatmuls> scalarMatmuls(kernel::Builder& b, const StagedOperands& staged,
                                            const AttentionTiling& tiling);

}  // namespace salicon::cuda
