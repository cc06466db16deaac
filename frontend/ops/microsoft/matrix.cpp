// onnxruntime's matmuls.
#include <algorithm>

#include "frontend/node/broadcasting.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/packed_weights.h"
#include "frontend/ops/microsoft/real_matmul.h"
#include "frontend/ops/standard/quantization.h"
#include "ir/graph/weights.h"

namespace salicon::frontend {
namespace {

Value importFusedMatMul(const OnnxNode& node, Builder& b) {
  const auto operand = [&](int index, const std::string& letter) {
    const Value value = node.input(index, 1);
    Axes order = allAxes(value->rank());
    const bool movesBatch = node.flag("transBatch" + letter);
    const bool transposes = node.flag("trans" + letter);
    if (order.size() < 2) return value;
    if (movesBatch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (transposes) std::iter_swap(order.end() - 2, order.end() - 1);
    return b.permute(value, order);
  };
  const Value lhs = operand(0, "A");
  const std::vector<Value> pair = broadcastTogetherInRun(b, {lhs, operand(1, "B")}, 2);
  return b.mul(b.matmul(pair[0], pair[1]), node.real("alpha", 1));
}

Value importGemmFastGelu(const OnnxNode& node, Builder& b) {
  const Value product = b.matmul(node.input(0, 1), node.input(1, 1));
  return b.composite(Gelu{true}, {node.hasInput(2) ? b.add(product, node.input(2)) : product});
}

/// The distance from each row of one matrix to each row of the other.
Value importCDist(const OnnxNode& node, Builder& b) {
  for (const int index : {0, 1})
    requireLength(fmt::format("the shape of input {}", index), node.input(index)->rank(), 2);
  const Value lhs = withAxis(b, node.input(0), 1);
  b.require(equal(lhs->shape()[2], node.input(1)->shape()[1]), "the rows differ in length");
  const Value difference = b.sub(lhs, node.input(1));
  const Value squares = b.reduce(Opcode::Add, b.mul(difference, difference), {2});
  const bool isSquared = node.choice("metric", {"sqeuclidean", "euclidean"}) == "sqeuclidean";
  return isSquared ? squares : b.map(Opcode::Sqrt, {squares});
}

Value importMatMulNBits(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  const int64_t depth = node.positive("K");
  const int64_t columns = node.positive("N");
  const int64_t blockSize = node.positive("block_size");
  const int64_t bits = checkedBits(node.integer("bits", 4));
  if (node.hasInput(4)) refuse(ErrorCode::UnsupportedOperator, "input 'g_idx' is not supported");
  if (node.flag("weight_prepacked"))
    refuse(ErrorCode::UnsupportedOperator, "attribute 'weight_prepacked' is not supported");

  const int64_t blocks = ceilDiv(depth, blockSize).value();
  const auto spread = [&](Value each) { return repeatBlocks(b, each, 1, blockSize, depth); };
  const auto unpacked = [&](Value each) {
    return b.reshape(keepNarrow(b, each), {columns, blocks});
  };
  Value zero = b.scalar(DType::U8, 1 << (bits - 1));
  if (const Value given = node.optionalInput(3)) {
    zero = spread(isFloat(given->dtype()) ? unpacked(given)
                                          : unpackRows(b, given, columns, blocks, bits));
  }
  const Value weights = dequantize(b, unpackRows(b, node.input(1), columns, depth, bits),
                                   spread(unpacked(node.input(2))), zero);
  constexpr int64_t kInt8Accuracy = 4;
  Attributes attributes = b.attributes();
  attributes.allowsInt8 = node.integer("accuracy_level", 0) == kInt8Accuracy;
  b.setAttributes(attributes);
  const Value product = b.matmul(x, b.permute(b.cast(weights, x->dtype()), {1, 0}));
  return node.hasInput(5) ? b.add(product, node.input(5)) : product;
}

Value importDynamicQuantizeMatMul(const OnnxNode& node, Builder& b) {
  return realMatmul(b, quantizeDynamically(b, node.input(0, 1)),
                    {node.input(1, 1), node.input(2), node.optionalInput(3)},
                    node.optionalInput(4));
}

Value importMatMulIntegerToFloat(const OnnxNode& node, Builder& b) {
  return realMatmul(b, {node.input(0, 1), node.input(2), node.optionalInput(4)},
                    {node.input(1, 1), node.input(3), node.optionalInput(5)},
                    node.optionalInput(6));
}

}  // namespace

Operators microsoftMatrixOperators() {
  return {
      {"com.microsoft.CDist", importCDist, "The metric is Euclidean, or its square"},
      {"com.microsoft.DynamicQuantizeMatMul", importDynamicQuantizeMatMul},
      {"com.microsoft.FusedMatMul", importFusedMatMul},
      {"com.microsoft.GemmFastGelu", importGemmFastGelu},
      {"com.microsoft.MatMulIntegerToFloat", importMatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", importMatMulNBits,
       "2, 4 or 8 bits, and no `g_idx` or `weight_prepacked`"},
      {"com.microsoft.TransposeMatMul", importFusedMatMul},
  };
}

}  // namespace salicon::frontend
