#include "frontend/ops/microsoft/packed_weights.h"

#include "frontend/ops/standard/quantization.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/coded_types.h"
#include "ir/graph/parameters.h"

namespace salicon::frontend {

Value unpackRows(Builder& b, Value bytes, int64_t rows, int64_t count, int64_t bits) {
  if (bytes->dtype() != DType::U8) refuse("{} does not hold bytes", toString(bytes->type));
  const int64_t fields = 8 / bits;
  const Expr width = floorDiv(elementCount(bytes->shape()), rows);
  b.require(lessEqual(count, width * fields),
            fmt::format("{} is too small for {} rows of {} values of {} bits",
                        toString(bytes->type), rows, count, bits));
  const TensorType type{bits == 2   ? DType::U2
                        : bits == 4 ? DType::U4
                                    : DType::U8,
                        {rows, width * fields}};
  Value codes =
      bits == 8 ? b.reshape(bytes, type.shape) : unpack(b, b.reshape(bytes, {rows * width}), type);
  if (bits < 8 && bytes->foldable) {
    codes = b.constant(
        constantFor(codes, unpack(foldUnpinned(bytes).data(), type.dtype, toExtents(type.shape))));
  }
  return b.slice(keepNarrow(b, codes), 1, 0, count);
}

int64_t checkedBits(int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) refuse("its weights have {} bits, not 2, 4 or 8", bits);
  return bits;
}

}  // namespace salicon::frontend
