#pragma once

#include <functional>
#include <string>

#include "backend/common/lowering.h"
#include "backend/cuda/tile/gpus.h"

// What one thread takes of a block's work: its lanes, its iterations and its registers.
namespace salicon::cuda {

/// The most lanes that divide `count` and that one instruction moves for each of the kernel's large
/// arguments. With more, an instruction would use only part of each sector.
int lanesFor(const Lowering& lowering, Expr count);

/// Deals the items of a `rows` x `columns` table to a block's threads, neighbours to neighbours.
/// `iteration` counts the items of one thread.
void dealToThreads(kernel::Builder& b, int threads, int64_t rows, int64_t columns,
                   const std::function<void(Expr iteration, Expr row, Expr column)>& body,
                   kernel::LoopKind kind = kernel::LoopKind::Unrolled);

/// Declares a register array with every element at `value`.
kernel::ArrayId declareFilled(kernel::Builder& b, const std::string& name, const Scalar& value,
                              int64_t size);

}  // namespace salicon::cuda
