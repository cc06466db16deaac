#include "frontend/ops/standard/quantization.h"

#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/windows.h"
#include "ir/eval/weight_properties.h"
#include "ir/graph/coded_types.h"
#include "ir/graph/weights.h"

namespace salicon::frontend {
namespace {

bool isSingle(Value parameter) { return elementCount(parameter->shape()) == 1; }

/// Whether a zero point is left out, or is a constant that holds only zeros.
bool isZero(Value zero) {
  return !zero || (zero->foldable && relyOn({WeightProperty::Zero}, {zero}));
}

/// A parameter with one element, or one for each position along `axis`, ready to broadcast.
Value alongAxis(Builder& b, Value parameter, Value x, int axis) {
  if (isSingle(parameter)) return toScalar(b, parameter);
  return alignAt(b, b.reshape(parameter, {x->shape()[axis]}), axis, x->rank());
}

/// A scale or a zero point, for the tensor, for an axis or for blocks, ready to broadcast against
/// input 0. Null if it was left out.
Value spreadParameter(const OnnxNode& node, Builder& b, int index) {
  if (!node.hasInput(index)) return nullptr;
  const Value x = node.input(0);
  const Value parameter = node.input(index);
  if (isSingle(parameter)) {
    node.ignore({"axis", "block_size"});
    return toScalar(b, parameter);
  }
  const int axis = node.axis(x->rank(), x->rank() > 1 ? 1 : 0);
  const int64_t blockSize = node.integer("block_size", 0);
  if (blockSize <= 0) return alongAxis(b, parameter, x, axis);

  requireLength(fmt::format("the shape of input {}", index), parameter->rank(), x->rank());
  Shape blocks = x->shape();
  blocks[axis] = ceilDiv(blocks[axis], blockSize);
  const Value each = b.conform(keepNarrow(b, parameter), blocks, "the numbers of blocks");
  return repeatBlocks(b, each, axis, blockSize, x->shape()[axis]);
}

/// The attribute's type, where 0 stands for none.
DType dtypeOr(const OnnxNode& node, const std::string& name, DType fallback) {
  return node.integer(name, 0) == 0 ? fallback : node.dtype(name);
}

Value importQuantizeLinear(const OnnxNode& node, Builder& b) {
  const DType dtype =
      dtypeOr(node, "output_dtype", node.hasInput(2) ? node.input(2)->dtype() : DType::U8);
  const DType scaleType = node.input(1)->dtype();
  const DType precision = dtypeOr(node, "precision", isFloat(scaleType) ? scaleType : DType::F32);
  const auto rounded = [&](Value value) { return widen(b, b.cast(value, precision)); };
  const Value steps = rounded(b.div(rounded(node.input(0)), rounded(spreadParameter(node, b, 1))));
  const Value zero = isZero(node.optionalInput(2)) ? nullptr : spreadParameter(node, b, 2);
  return quantize(b, steps, zero, dtype, node.flag("saturate", true));
}

Value importDequantizeLinear(const OnnxNode& node, Builder& b) {
  const DType scaleType = node.input(1)->dtype();
  const Value zero = isZero(node.optionalInput(2)) ? nullptr : spreadParameter(node, b, 2);
  const Value real = dequantize(b, keepNarrow(b, node.input(0)), spreadParameter(node, b, 1), zero);
  return b.cast(real, dtypeOr(node, "output_dtype", isCoded(scaleType) ? DType::F32 : scaleType));
}

Results importDynamicQuantizeLinear(const OnnxNode& node, Builder& b) {
  const auto [values, scale, zero] = quantizeDynamically(b, node.input(0));
  return std::vector{values, scale, zero};
}

/// `x - zero` in I32.
Value centered(Builder& b, Value x, Value zero) {
  if (x->dtype() != DType::I8 && x->dtype() != DType::U8) {
    refuse("{} is not a tensor of 8-bit integers", toString(x->type));
  }
  if (!isZero(zero)) x = b.sub(b.cast(x, DType::I16), b.cast(zero, DType::I16));
  return b.cast(x, DType::I32);
}

Value integerConvolution(const OnnxNode& node, Builder& b, Value imageZero, Value filters,
                         Value filterZero) {
  const Value raw = node.input(0, 3);
  const Value image = centered(b, raw, imageZero ? toScalar(b, imageZero) : nullptr);
  const Windows windows = slidingWindows(node, raw, filterSizes(node, raw, filters));
  const Convolution convolution = windows.convolution(node.integer("group", 1));
  if (filterZero) filterZero = alongAxis(b, filterZero, filters, 0);
  return b.composite(convolution, {image, centered(b, filters, filterZero)});
}

Value importMatMulInteger(const OnnxNode& node, Builder& b) {
  return integerMatmul(b, node.input(0, 1), node.optionalInput(2), node.input(1, 1),
                       node.optionalInput(3));
}

Value importConvInteger(const OnnxNode& node, Builder& b) {
  return integerConvolution(node, b, node.optionalInput(2), node.input(1), node.optionalInput(3));
}

/// Takes sums of products to the scale and the zero point of inputs 6 and 7.
Value requantize(const OnnxNode& node, Builder& b, Value sums, Value lhsScale, Value rhsScale) {
  const Value scale = b.mul(widen(b, lhsScale), widen(b, rhsScale));
  const Value factor = b.div(scale, widen(b, perRow(b, node.input(6))));
  const Value zero = perRow(b, node.input(7));
  return quantize(b, b.mul(b.cast(sums, factor->dtype()), factor), zero, zero->dtype());
}

/// `integerMatmul`, in F32, for operands of which one at least is an 8-bit float.
Value floatMatmul(Builder& b, Value lhs, Value lhsZero, Value rhs, Value rhsZero) {
  const Value one = b.scalar(DType::F32, 1);
  lhs = dequantize(b, lhs, one, perRow(b, lhsZero));
  return b.matmul(lhs, dequantize(b, keepNarrow(b, rhs), one, perColumn(b, rhsZero)));
}

Value importQLinearMatMul(const OnnxNode& node, Builder& b) {
  const Value lhs = node.input(0, 1);
  const Value rhs = node.input(3, 1);
  const auto product = isCoded(lhs->dtype()) || isCoded(rhs->dtype()) ? floatMatmul : integerMatmul;
  const Value sums = product(b, lhs, node.input(2), rhs, node.input(5));
  return requantize(node, b, sums, perRow(b, node.input(1)), perColumn(b, node.input(4)));
}

Value importQLinearConv(const OnnxNode& node, Builder& b) {
  Value sums = integerConvolution(node, b, node.input(2), node.input(3), node.input(5));
  if (node.hasInput(8)) sums = b.add(sums, alongAxis(b, node.input(8), sums, 1));
  return requantize(node, b, sums, toScalar(b, node.input(1)),
                    alongAxis(b, node.input(4), sums, 1));
}

}  // namespace

Value keepNarrow(Builder& b, Value value) {
  const bool isNarrow = bytesOf(value->dtype()) < bytesOf(DType::F32);
  return value->foldable && isNarrow && !isSingle(value) ? b.materialize(value) : value;
}

Value dequantize(Builder& b, Value x, Value scale, Value zero) {
  scale = widen(b, decode(b, scale));
  x = b.cast(x, scale->dtype());
  return b.mul(zero ? b.sub(x, b.cast(zero, scale->dtype())) : x, scale);
}

Value quantize(Builder& b, Value steps, Value zero, DType dtype, bool saturate) {
  const bool toFloats = isCoded(dtype) && !isCodedInteger(dtype);
  if (!toFloats) steps = b.map(Opcode::Round, {steps});
  if (!isZero(zero)) steps = b.add(steps, b.cast(zero, steps->dtype()));
  if (toFloats) return encode(b, steps, dtype, {.saturate = saturate});
  if (!isCodedInteger(dtype)) return b.cast(steps, dtype);
  const auto [least, most] = rangeOfCodedInteger(dtype);
  const Value whole = b.cast(steps, DType::I32);
  return b.cast(b.min(b.max(whole, static_cast<double>(least)), static_cast<double>(most)), dtype);
}

Quantized quantizeDynamically(Builder& b, Value x) {
  const Value lowest = b.min(b.reduce(Opcode::Min, x, allAxes(x->rank())), 0.0);
  const Value highest = b.max(b.reduce(Opcode::Max, x, allAxes(x->rank())), 0.0);
  const Value scale = b.select(b.map(Opcode::Equal, {lowest, highest}), b.scalar(x->dtype(), 1),
                               b.div(b.sub(highest, lowest), 255.0));
  const Value zero = quantize(b, b.div(b.map(Opcode::Neg, {lowest}), scale), nullptr, DType::U8);
  return {quantize(b, b.div(x, scale), zero, DType::U8), scale, zero};
}

Value integerMatmul(Builder& b, Value lhs, Value lhsZero, Value rhs, Value rhsZero) {
  lhs = centered(b, lhs, lhsZero ? perRow(b, lhsZero) : nullptr);
  return b.matmul(lhs, centered(b, rhs, rhsZero ? perColumn(b, rhsZero) : nullptr));
}

Value perRow(Builder& b, Value parameter) {
  if (isSingle(parameter)) return toScalar(b, parameter);
  return parameter->rank() == 1 ? alignAt(b, parameter, 0, 2) : parameter;
}

Value perColumn(Builder& b, Value parameter) {
  return isSingle(parameter) ? toScalar(b, parameter) : parameter;
}

Operators quantizationOperators() {
  return {
      {"ConvInteger", importConvInteger, "The filters' shape is fixed"},
      {"DequantizeLinear", importDequantizeLinear},
      {"DynamicQuantizeLinear", importDynamicQuantizeLinear},
      {"MatMulInteger", importMatMulInteger},
      {"QLinearConv", importQLinearConv, "The filters' shape is fixed"},
      {"QLinearMatMul", importQLinearMatMul},
      {"QuantizeLinear", importQuantizeLinear},
      {"com.microsoft.DequantizeLinear", importDequantizeLinear},
      {"com.microsoft.QuantizeLinear", importQuantizeLinear},
  };
}

}  // namespace salicon::frontend
