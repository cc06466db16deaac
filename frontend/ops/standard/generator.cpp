// Operators that make a tensor from attributes, shapes and positions.
#include <algorithm>
#include <cstdlib>

#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

Value importConstant(const OnnxNode& node, Builder& b) {
  if (node.has("value")) return b.constant(node.tensor("value"));
  if (node.has("sparse_value")) return b.constant(node.tensor("sparse_value"));
  if (node.has("value_float")) return b.scalar(DType::F32, node.real("value_float"));
  if (node.has("value_int")) {
    return b.constant(Tensor::of(Scalar::ofInteger(DType::I64, node.integer("value_int"))));
  }
  if (node.has("value_ints")) return vectorOf(b, toShape(node.integers("value_ints")));
  if (!node.has("value_floats")) refuse("it has no numeric value");
  const Reals values = node.reals("value_floats");
  return b.constant(Tensor::ofReals(DType::F32, {std::ssize(values)}, values));
}

Value importConstantOfShape(const OnnxNode& node, Builder& b) {
  const Value fill = node.has("value") ? b.constant(node.tensor("value")) : b.scalar(DType::F32, 0);
  return b.broadcast(toScalar(b, fill), checkedShape(b, node.expressionsOf(0)));
}

Value importShape(const OnnxNode& node, Builder& b) {
  const Shape& shape = node.input(0)->shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(start, position(node.integer("end", rank)));
  return vectorOf(b, Shape(shape.begin() + start, shape.begin() + end));
}

Value importSize(const OnnxNode& node, Builder& b) {
  return b.dimension(elementCount(node.input(0)->shape()));
}

Value importRange(const OnnxNode& node, Builder& b) {
  const DType dtype = node.input(0)->dtype();
  const bool hasFixedStep = node.input(2)->foldable;
  if (hasFixedStep && node.scalarOf(2).toDouble() == 0) refuse("its step is 0");
  if (hasFixedStep && !isFloat(dtype)) {
    const int64_t step = node.scalarOf(2).integer;
    if (step == INT64_MIN) refuse("its step cannot be {}", step);
    const Expr start = node.expressionOf(0);
    const Expr distance = step > 0 ? node.expressionOf(1) - start : start - node.expressionOf(1);
    return b.cast(b.iota(max(ceilDiv(distance, std::abs(step)), 0), start, step), dtype);
  }
  const auto scalar = [&](int index, DType as) {
    return b.cast(toScalar(b, node.input(index)), as);
  };
  const Value distance = b.sub(scalar(1, DType::F64), scalar(0, DType::F64));
  const Value count = b.max(b.map(Opcode::Ceil, {b.div(distance, scalar(2, DType::F64))}), 0.0);
  const Expr size = max(node.sizeFrom(b.cast(count, DType::I64)), 0);
  if (size.bounds().min >= int64_t{1} << 48) refuse("it would have {} elements", toString(size));
  const DType wide = isFloat(dtype) ? DType::F64 : dtype;
  return b.cast(b.add(b.mul(b.cast(b.iota(size), wide), scalar(2, wide)), scalar(0, wide)), dtype);
}

/// Which diagonal of the last two axes each element lies on, counted upwards from the main one.
Value diagonals(Builder& b, Value x) {
  const Value columns = positionsAlong(b, x, x->rank() - 1);
  return b.sub(columns, positionsAlong(b, x, x->rank() - 2));
}

Value importEyeLike(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const Value chosen = b.map(Opcode::Equal, {diagonals(b, x), b.dimension(node.integer("k", 0))});
  return b.cast(chosen, node.dtype("dtype", x->dtype()));
}

Value importTrilu(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const Value edge = node.hasInput(1) ? toScalar(b, node.input(1)) : b.scalar(DType::I64, 0);
  const Value kept = node.flag("upper", true) ? b.map(Opcode::LessEqual, {edge, diagonals(b, x)})
                                              : b.map(Opcode::LessEqual, {diagonals(b, x), edge});
  return b.select(kept, x, b.scalar(x->dtype(), 0));
}

Value importOneHot(const OnnxNode& node, Builder& b) {
  const int64_t depth = Scalar::of(DType::I64, node.scalarOf(1).toDouble()).integer;
  if (depth < 1) refuse("its depth is {}, but must be positive", depth);
  const int rank = node.input(0)->rank() + 1;
  const int axis = node.axis(rank, -1);
  const Value indices = fromFront(b, withAxis(b, b.cast(node.input(0), DType::I64), axis), depth);
  const Value hot = b.map(Opcode::Equal, {indices, alignAt(b, b.iota(depth), axis, rank)});
  const Value values = b.reshape(node.input(2), {2});
  return b.select(hot, b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1));
}

}  // namespace

Operators generatorOperators() {
  return {
      {"Constant", importConstant, "No strings"},
      {"ConstantOfShape", importConstantOfShape},
      {"EyeLike", importEyeLike},
      {"OneHot", importOneHot, "The depth is constant"},
      {"Range", importRange},
      {"Shape", importShape},
      {"Size", importSize},
      {"Trilu", importTrilu},
      {"com.microsoft.Trilu", importTrilu},
  };
}

}  // namespace salicon::frontend
