#pragma once

#include "backend/common/lowering.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {

/// The threads of a block that share one reduction: `size` of them, `spacing` apart. Both are
/// powers of two.
struct Team {
  int size = 1;
  int spacing = 1;

  Expr member(Expr thread) const { return mod(floorDiv(thread, spacing), size); }
  Expr index(Expr thread) const {
    return floorDiv(thread, spacing * size) * spacing + mod(thread, spacing);
  }

  /// Gives every member the team's total, combined in a fixed order. All of the block's `threads`
  /// must take part, and not in a loop: no barrier follows the reads of the shared totals.
  kernel::Vector reduce(kernel::Builder& b, Opcode combiner, kernel::Vector value,
                        int threads) const;
};

/// The threads of a block for so many teams of neighbours: few, if blocks would otherwise be few.
int blockThreadsFor(const Team& team, Expr teams, const CudaTarget& target);

}  // namespace salicon::cuda
