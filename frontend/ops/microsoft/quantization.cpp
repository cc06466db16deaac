// What onnxruntime's quantiser writes for the operators that ONNX has no quantised form of.
#include "frontend/ops/standard/quantization.h"
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/packed_weights.h"
#include "frontend/ops/microsoft/plain.h"
#include "ir/graph/weights.h"

namespace salicon::frontend {
namespace {

/// The real numbers that an input stands for, whose scale and zero point follow it.
Value realInput(const OnnxNode& node, Builder& b, int index) {
  const Value zero = node.optionalInput(index + 2);
  return dequantize(b, keepNarrow(b, node.input(index)), toScalar(b, node.input(index + 1)),
                    zero ? toScalar(b, zero) : nullptr);
}

/// Quantises by the scale at input `index` and the zero point after it.
Value quantizedResult(const OnnxNode& node, Builder& b, Value real, int index, DType dtype) {
  const Value zero = node.optionalInput(index + 1);
  return quantize(b, b.div(real, toScalar(b, node.input(index))),
                  zero ? toScalar(b, zero) : nullptr, zero ? zero->dtype() : dtype);
}

/// The same as `applyPlain`, for a first operand and a result that may have their channels last.
Value applyInLayout(const OnnxNode& node, Builder& b, std::string_view plain,
                    std::vector<Value> operands) {
  if (!node.flag("channels_last")) return applyPlain(node, b, plain, operands);
  operands[0] = toChannelsFirst(b, operands[0]);
  return toChannelsLast(b, applyPlain(node, b, plain, operands));
}

/// Its inputs are a tensor, a scale and a zero point for each operand, then the result's pair.
Operator quantized(std::string_view name, std::string_view plain, int arity) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            std::vector<Value> operands(arity);
            for (int i = 0; i < arity; ++i) operands[i] = realInput(node, b, 3 * i);
            return quantizedResult(node, b, applyInLayout(node, b, plain, operands), 3 * arity,
                                   node.input(0)->dtype());
          }};
}

Value importQLinearConv(const OnnxNode& node, Builder& b) {
  constexpr int kBias = 8;
  std::vector<Value> operands(kBias);
  for (int index = 0; index < kBias; ++index) operands[index] = node.input(index);
  operands.push_back(node.optionalInput(kBias));
  return applyInLayout(node, b, "QLinearConv", operands);
}

Value importQLinearWhere(const OnnxNode& node, Builder& b) {
  const Value real =
      applyPlain(node, b, "Where", {node.input(0), realInput(node, b, 1), realInput(node, b, 4)});
  return quantizedResult(node, b, real, 7, node.input(1)->dtype());
}

/// Each piece is requantised before it is joined, so that only bytes are stored.
Value importQLinearConcat(const OnnxNode& node, Builder& b) {
  std::vector<Value> pieces;
  for (int index = 2; node.hasInput(index); index += 3) {
    pieces.push_back(quantizedResult(node, b, realInput(node, b, index), 0, DType::U8));
  }
  return applyPlain(node, b, "Concat", pieces);
}

/// Without a scale for the result, that is real.
Value importQGemm(const OnnxNode& node, Builder& b) {
  const auto matrix = [&](int index, const std::string& transposed) {
    return node.flag(transposed) ? b.permute(node.input(index), {1, 0}) : node.input(index, 2);
  };
  const Value lhs = matrix(0, "transA");
  Value sums = integerMatmul(b, lhs, node.input(2), matrix(3, "transB"), node.input(5));
  if (node.hasInput(6)) sums = b.add(sums, node.input(6));
  Value scale =
      b.mul(b.mul(toScalar(b, node.input(1)), node.real("alpha", 1)), perColumn(b, node.input(4)));
  if (!node.hasInput(7)) {
    node.ignoreInputs({8});
    return dequantize(b, sums, scale, nullptr);
  }
  scale = b.div(scale, toScalar(b, node.input(7)));
  const Value zero = toScalar(b, node.input(8));
  return quantize(b, dequantize(b, sums, scale, nullptr), zero, zero->dtype());
}

/// Only the rows that are looked up are dequantised. An index out of range gives zeros.
Value importGatherBlockQuantized(const OnnxNode& node, Builder& b) {
  Value codes = node.input(0, 1);
  const Value scales = node.input(2);
  Value zero = node.optionalInput(3);
  const int rank = codes->rank();
  const int along = toAxis(node.integer("gather_axis", 0), rank);
  const int axis = toAxis(node.integer("quantize_axis", 1), rank);
  const int64_t bits = node.integer("bits", 4);
  requireLength("the shape of the scales", scales->rank(), rank);
  if (!isStatic(codes->shape()) || !isStatic(scales->shape()))
    refuse("its table has an open shape");
  if (codes->dtype() == DType::U8) {
    const auto unpacked = [&](Value bytes, Shape shape) {
      const Expr rows = elementCount(std::span(shape).first(rank - 1));
      return b.reshape(unpackRows(b, bytes, rows.value(), shape.back().value(), bits), shape);
    };
    Shape shape = codes->shape();
    shape.back() = shape.back() * (8 / checkedBits(bits));
    if (elementCount(shape) == 0 || elementCount(scales->shape()) == 0)
      refuse("its table is empty");
    codes = unpacked(codes, shape);
    zero = zero ? unpacked(zero, scales->shape()) : b.scalar(DType::U8, 1 << (bits - 1));
  } else {
    codes = keepNarrow(b, codes);
    if (zero) zero = keepNarrow(b, zero);
  }

  const Shape& shape = codes->shape();
  if (elementCount(shape) == 0) refuse("its table is empty");
  const int64_t given = node.integer("block_size", 128);
  if (given < 0) refuse("attribute 'block_size' is {}", given);
  const int64_t blockSize = given == 0 ? shape[axis].value() : std::min(given, shape[axis].value());
  const Value indices = fromFront(b, b.cast(node.input(1), DType::I64), shape[along]);
  const Value last = b.dimension(shape[along] - 1);
  const Value rows = b.min(b.max(indices, 0.0), last);
  const auto lookUpBlocks = [&](Value each) {
    if (!each || each->rank() == 0) return each;
    Shape blocks = shape;
    blocks[axis] = ceilDiv(shape[axis], blockSize);
    const Value spread = repeatBlocks(b, b.broadcast(each, blocks), axis, blockSize, shape[axis]);
    return b.gather(spread, rows, along);
  };
  const Value real = dequantize(b, b.gather(codes, rows, along),
                                lookUpBlocks(keepNarrow(b, scales)), lookUpBlocks(zero));
  const Value isInside = alignAt(b, isEqual(b, rows, indices), along, real->rank());
  return b.cast(onlyWhere(b, isInside, real), scales->dtype());
}

}  // namespace

Operators microsoftQuantizationOperators() {
  return {
      {"com.microsoft.GatherBlockQuantized", importGatherBlockQuantized},
      {"com.microsoft.QGemm", importQGemm},
      quantized("com.microsoft.QLinearAdd", "Add", 2),
      quantized("com.microsoft.QLinearAveragePool", "AveragePool", 1),
      {"com.microsoft.QLinearConcat", importQLinearConcat},
      {"com.microsoft.QLinearConv", importQLinearConv, "The filters' shape is fixed"},
      quantized("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool", 1),
      quantized("com.microsoft.QLinearLeakyRelu", "LeakyRelu", 1),
      quantized("com.microsoft.QLinearMul", "Mul", 2),
      quantized("com.microsoft.QLinearReduceMean", "ReduceMean", 1),
      quantized("com.microsoft.QLinearSigmoid", "Sigmoid", 1),
      quantized("com.microsoft.QLinearSoftmax", "Softmax", 1),
      {"com.microsoft.QLinearWhere", importQLinearWhere},
  };
}

}  // namespace salicon::frontend
