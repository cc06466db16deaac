#include <algorithm>
#include <cmath>

#include "frontend/operators/support.h"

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
  const Scalar step = node.scalarOf(2);
  if (step.toDouble() == 0) refuse("its step is 0");
  if (isFloat(dtype)) {
    const double start = node.scalarOf(0).toDouble();
    const double count = std::ceil((node.scalarOf(1).toDouble() - start) / step.toDouble());
    if (!(count < 0x1p48)) refuse("it would have {} elements", count);
    const Value steps = b.cast(b.iota(static_cast<int64_t>(std::max(count, 0.0))), DType::F64);
    return b.cast(b.add(b.mul(steps, step.toDouble()), start), dtype);
  }
  const auto bound = [&](int index) {
    const Elements elements = node.expressionsOf(index);
    requireLength(fmt::format("input {}", index), elements.size(), 1);
    return elements[0];
  };
  const Expr distance = step.integer > 0 ? bound(1) - bound(0) : bound(0) - bound(1);
  const Expr count = max(ceilDiv(distance, std::abs(step.integer)), 0);
  return b.cast(b.iota(count, bound(0), step.integer), dtype);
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
  Shape shape = node.input(0)->shape();
  const int rank = node.input(0)->rank() + 1;
  const int axis = node.axis(rank, -1);
  shape.insert(shape.begin() + axis, 1);
  Value indices = b.reshape(b.cast(node.input(0), DType::I64), shape);
  indices = b.select(b.less(indices, 0.0), b.add(indices, b.dimension(depth)), indices);
  const Value hot = b.map(Opcode::Equal, {indices, alignAt(b, b.iota(depth), axis, rank)});
  const Value values = b.reshape(node.input(2), {2});
  return b.select(hot, b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1));
}

}  // namespace

Operators generatorOperators() {
  return {
      {"Constant", importConstant}, {"ConstantOfShape", importConstantOfShape},
      {"EyeLike", importEyeLike},   {"OneHot", importOneHot},
      {"Range", importRange},       {"Shape", importShape},
      {"Size", importSize},         {"Trilu", importTrilu},
  };
}

}  // namespace salicon::frontend
