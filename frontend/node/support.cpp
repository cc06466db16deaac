#include "frontend/node/support.h"

#include "ir/types/limits.h"

namespace salicon::frontend {

Value widen(Builder& b, Value value) { return b.cast(value, computeType(value->dtype())); }

Value widenToFloat(Builder& b, Value x) {
  return isFloat(x->dtype()) ? widen(b, x) : b.cast(x, DType::F64);
}

Value isNaN(Builder& b, Value value) {
  return b.map(Opcode::Not, {b.map(Opcode::Equal, {value, value})});
}

Value isFinite(Builder& b, Value value) { return b.less(b.map(Opcode::Abs, {value}), HUGE_VAL); }

Value clamp(Builder& b, Value value, double lowest, double highest) {
  return b.min(b.max(value, lowest), highest);
}

Value swish(Builder& b, Value x, double alpha) {
  return b.div(x, b.add(b.map(Opcode::Exp, {b.mul(x, -alpha)}), 1.0));
}

Value logOfOnePlus(Builder& b, Value x) {
  // Near 0 the sum loses low bits of x, which the first term of the series puts back.
  const Value sum = b.add(x, 1.0);
  const Value logarithm = b.map(Opcode::Log, {sum});
  const Value lost = b.sub(x, b.sub(sum, 1.0));
  return b.select(b.less(b.map(Opcode::Abs, {x}), 0.5), b.add(logarithm, lost), logarithm);
}

Value exponentialMinusOne(Builder& b, Value x) {
  // Near 0 it is 2t / (1 - t) for t = tanh(x / 2). Elsewhere t is 0, for a finite gradient.
  const Value size = b.map(Opcode::Abs, {x});
  const Value isSmall = b.less(size, 0.5);
  const Value t = b.map(Opcode::Tanh, {b.select(isSmall, b.mul(x, 0.5), b.scalar(x->dtype(), 0))});
  const Value small = b.select(b.less(size, 0x1p-53), x, b.div(b.add(t, t), b.sub(1.0, t)));
  return b.select(isSmall, small, b.sub(b.map(Opcode::Exp, {x}), 1.0));
}

Value power(Builder& b, Value base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return b.mul(base, base);
  if (exponent == 3) return b.mul(b.mul(base, base), base);
  if (exponent == 0.5) return b.map(Opcode::Sqrt, {base});
  return b.map(Opcode::Pow, base, exponent);
}

Value norm(Builder& b, Value x, int64_t p, const Axes& axes, bool keepAxes) {
  if (p < 1) refuse("attribute 'p' is {}, but must be positive", p);
  const auto exponent = static_cast<double>(p);
  const Value wide = widenToFloat(b, x);
  const Value terms = power(b, p % 2 == 0 ? wide : b.map(Opcode::Abs, {wide}), exponent);
  return b.cast(power(b, b.reduce(Opcode::Add, terms, axes, keepAxes), 1 / exponent), x->dtype());
}

Value positionOfExtreme(Builder& b, Opcode combiner, Value x, int axis, bool last) {
  Value found = b.map(Opcode::Equal, {x, b.reduce(combiner, x, {axis}, true)});
  if (isFloat(x->dtype())) found = b.map(Opcode::Or, {found, isNaN(b, x)});
  const Value otherwise = b.dimension(last ? 0 : x->shape()[axis] - 1);
  const Value candidates = b.select(found, positionsAlong(b, x, axis), otherwise);
  return b.reduce(last ? Opcode::Max : Opcode::Min, candidates, {axis}, true);
}

std::vector<Value> splitAxis(Builder& b, Value x, int axis, const Shape& sizes) {
  const Expr extent = x->shape()[axis];
  Expr total = 0;
  for (Expr size : checkedShape(b, sizes)) total = total + size;
  b.require(equal(total, extent), fmt::format("the sizes add up to {}, but the axis has {}",
                                              toString(total), toString(extent)));
  std::vector<Value> pieces;
  Expr start = 0;
  for (Expr size : sizes) {
    pieces.push_back(b.slice(x, axis, start, min(size, extent)));
    start = start + size;
  }
  return pieces;
}

Shape checkedShape(Builder& b, Shape shape) {
  for (Expr extent : shape) {
    if (extent.bounds().min < 0) {
      b.require(lessEqual(0, extent), fmt::format("{} is not a shape", toString(shape)));
    }
    if (extent.isConstant()) requireCountable({extent});
  }
  return shape;
}

}  // namespace salicon::frontend
