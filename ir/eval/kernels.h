#pragma once

#include "ir/eval/array.h"
#include "ir/graph/ops.h"

// The primitives that compute or move elements. `dtype` and `extents` are the result's.
namespace salicon::evaluator {

Array map(Opcode opcode, std::span<const Array> operands, DType dtype);

/// Sums and products are accumulated in 64 bits, whatever the node allows.
Array reduce(const Reduce& op, const Array& operand, DType dtype, const Extents& extents);
Array scan(const Scan& op, const Array& operand, DType dtype);
Array scatter(const Scatter& op, const Array& data, const Array& indices, const Array& updates,
              DType dtype);
Array contract(const Contract& op, const Array& lhs, const Array& rhs, DType dtype,
               const Extents& extents);

Array pad(const Array& source, const Extents& before, const Scalar& fill, DType dtype,
          const Extents& extents);
Array concat(std::span<const Array> pieces, int axis, DType dtype, const Extents& extents);
Array gather(const Array& data, const Array& indices, int axis, const Extents& extents);

}  // namespace salicon::evaluator
