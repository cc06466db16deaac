#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/quantization.h"
#include "ir/graph/coded_types.h"

namespace salicon::frontend {
namespace {

Encoding encodingOf(const OnnxNode& node) {
  const std::string mode = node.choice("round_mode", {"up", "down", "nearest"});
  return {node.flag("saturate", true), mode == "up"     ? Rounding::Up
                                       : mode == "down" ? Rounding::Down
                                                        : Rounding::NearestTiesUp};
}

Value castTo(const OnnxNode& node, Builder& b, DType dtype) {
  // A list this short is no weight, and may have to be known when compiling.
  constexpr int64_t kFewElements = 64;
  Value x = node.input(0);
  if (isCoded(x->dtype()) && elementCount(x->shape()).bounds().max > kFewElements) {
    x = keepNarrow(b, x);
  }
  const Encoding encoding = encodingOf(node);
  return isCoded(dtype) ? encode(b, x, dtype, encoding) : b.cast(x, dtype);
}

Value importCast(const OnnxNode& node, Builder& b) { return castTo(node, b, node.dtype("to")); }

Value importCastLike(const OnnxNode& node, Builder& b) {
  return castTo(node, b, node.input(1)->dtype());
}

Value importBitCast(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const DType dtype = node.dtype("to");
  if (bitsOf(x->dtype()) != bitsOf(dtype)) {
    refuse("{} has {} bits, and {} has {}", toString(x->dtype()), bitsOf(x->dtype()),
           toString(dtype), bitsOf(dtype));
  }
  return b.bitcast(x, dtype);
}

}  // namespace

Operators castOperators() {
  return {{"BitCast", importBitCast}, {"Cast", importCast}, {"CastLike", importCastLike}};
}

}  // namespace salicon::frontend
