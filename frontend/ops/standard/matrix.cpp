#include <algorithm>

#include "frontend/node/broadcasting.h"
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

Value importMatMul(const OnnxNode& node, Builder& b) {
  const std::vector<Value> pair =
      broadcastTogetherInRun(b, {node.input(0, 1), node.input(1, 1)}, 2);
  return b.matmul(pair[0], pair[1]);
}

Value importGemm(const OnnxNode& node, Builder& b) {
  const auto matrix = [&](int index, const std::string& transposed) {
    const Value value = node.input(index);
    const int rank = value->rank();
    if (index == 0 && node.opset() >= 29 ? rank == 0 : rank != 2) {
      refuse("input {} is {}, not a matrix", index, toString(value->type));
    }
    return node.flag(transposed) && rank > 1 ? moveAxis(b, value, rank - 1, rank - 2) : value;
  };
  const DType dtype = node.input(0)->dtype();
  const Value addend = node.optionalInput(2);
  const double beta = node.real("beta", 1);
  const bool scalesIntegers = !isFloat(dtype) && (node.real("alpha", 1) != 1 || beta != 1);
  const auto scaled = [&](Value value, const std::string& factor) {
    if (scalesIntegers) value = b.cast(value, DType::F64);
    return node.real(factor, 1) == 1 ? value : b.mul(value, node.real(factor));
  };
  Value sum = scaled(b.matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (addend && beta != 0) {
    const Value repeated = broadcastInRun(b, scaled(addend, "beta"), sum->shape());
    sum = b.add(sum, b.broadcast(repeated, sum->shape()));
  }
  return b.cast(sum, dtype);
}

/// A few rows each take their own groups' weights. More rows than groups would copy the weights
/// many times over, so they are multiplied by every group's, and take their own results.
Value importGroupedMatMul(const OnnxNode& node, Builder& b) {
  const Value rows = node.input(0);
  Value weights = node.input(1);
  requireLength("the shape of the input", rows->rank(), 2);
  requireLength("the shape of the weights", weights->rank(), 3);
  requireLength("the shape of the indices", node.input(2)->rank(), 2);
  if (node.flag("transB")) weights = b.permute(weights, {0, 2, 1});
  const Expr groups = weights->shape()[0];
  const Shape shape{rows->shape()[0], node.input(2)->shape()[1], weights->shape()[2]};
  const Value chosen =
      checkedIndices(b, b.conform(node.input(2), {shape[0], shape[1]}, "the numbers of rows"),
                     groups, "a group's index is out of range");
  const Value result = elementCount(chosen->shape()).bounds().max <= groups.bounds().max
                           ? b.contract(rows, {0, 3}, b.gather(weights, chosen, 0), {0, 1, 3, 2}, 3)
                           : takeAlong(b, b.contract(rows, {0, 3}, weights, {1, 3, 2}, 3),
                                       b.broadcast(withAxis(b, chosen, 2), shape), 1);
  if (!node.hasInput(3)) return result;
  requireLength("the shape of the bias", node.input(3)->rank(), 2);
  const Value bias =
      b.conform(node.input(3), {groups, shape[2]}, "the extents of weights and bias");
  return b.add(result, b.gather(bias, chosen, 0));
}

Value importDet(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const Shape batch(x->shape().begin(), x->shape().end() - 2);
  const Expr count = elementCount(batch);
  const Expr size = x->shape().back();
  const Value matrices = b.conform(mergeLeadingAxes(b, widen(b, x), batch.size()),
                                   {count, size, size}, "the extents of a square matrix");
  return b.cast(b.reshape(b.composite(Determinant{}, {matrices}), batch), x->dtype());
}

}  // namespace

Operators matrixOperators() {
  return {
      {"Det", importDet},
      {"Gemm", importGemm},
      {"GroupedMatMul", importGroupedMatMul},
      {"MatMul", importMatMul},
  };
}

}  // namespace salicon::frontend
