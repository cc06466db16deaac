// The gradients of elementwise operations.
#include <numbers>

#include "passes/autodiff/rules.h"
#include "passes/patterns/pattern.h"

namespace salicon::gradients {
namespace {

/// Against a constant, as in a ReLU, a tie gives no gradient. Two values share it.
Value ofExtreme(Builder& b, Value node, Value g, int operand) {
  const Value own = node->operands[operand];
  const Value other = node->operands[1 - operand];
  // Comparing the result, which later layers need too, frees the operand sooner.
  const Value wins = node->isMap(Opcode::Max) ? b.less(other, node) : b.less(node, other);
  if (uniformValue(other)) return where(b, wins, g);
  return b.select(wins, g, where(b, b.map(Opcode::Equal, {own, other}), b.mul(g, 0.5)));
}

Value ofPower(Builder& b, Value node, Value g, int operand) {
  const Value base = node->operands[0];
  const Value exponent = node->operands[1];
  const Value slope = operand == 0
                          ? b.mul(exponent, b.map(Opcode::Pow, {base, b.sub(exponent, 1.0)}))
                          : b.mul(node, b.map(Opcode::Log, {base}));
  const Value isFlat = b.map(Opcode::Equal, operand == 0 ? exponent : base, 0.0);
  return where(b, b.map(Opcode::Not, {isFlat}), b.mul(g, slope));
}

}  // namespace

Value zeros(Builder& b, const TensorType& type) {
  return b.broadcast(b.scalar(type.dtype, 0), type.shape);
}

Value where(Builder& b, Value condition, Value value) {
  return b.select(condition, value, b.scalar(value->dtype(), 0));
}

Value logitsOf(Value value) {
  const Value sum = operandOf(value, Opcode::Div, 1);
  const bool isLogistic = sum && uniformValue(operandOf(value, Opcode::Div)) == 1 &&
                          uniformValue(operandOf(sum, Opcode::Add, 1)) == 1;
  return isLogistic ? operandOf(operandOf(operandOf(sum, Opcode::Add), Opcode::Exp), Opcode::Neg)
                    : nullptr;
}

Value ofMap(Builder& b, Value node, Value gradient, int operand) {
  const Value g = gradient;
  const Value x = node->operands[0];
  const Value y = node;
  const auto apply = [&](Opcode opcode, Value value) { return b.map(opcode, {value}); };
  // These slopes can be infinite. The branch that a Select did not take must still add nothing.
  const auto unlessUnused = [&](Value product) {
    return b.select(b.map(Opcode::Equal, g, 0.0), g, product);
  };
  switch (node->as<Map>()->opcode) {
    case Opcode::Cast:
      return b.cast(g, x->dtype());
    case Opcode::Floor:
    case Opcode::Ceil:
    case Opcode::Round:
      return nullptr;
    case Opcode::Neg:
      return apply(Opcode::Neg, g);
    case Opcode::Abs:
      return b.select(b.less(x, 0.0), apply(Opcode::Neg, g), where(b, b.less(0.0, x), g));
    case Opcode::Sqrt:
      return unlessUnused(b.div(b.mul(g, 0.5), y));
    case Opcode::Exp:
      return unlessUnused(b.mul(g, y));
    case Opcode::Log:
      return unlessUnused(b.div(g, x));
    case Opcode::Tanh:
      return b.mul(g, b.sub(1.0, b.mul(y, y)));
    case Opcode::Erf:
      return b.mul(b.mul(g, 2 * std::numbers::inv_sqrtpi),
                   apply(Opcode::Exp, apply(Opcode::Neg, b.mul(x, x))));
    case Opcode::Sin:
      return b.mul(g, apply(Opcode::Cos, x));
    case Opcode::Cos:
      return apply(Opcode::Neg, b.mul(g, apply(Opcode::Sin, x)));
    case Opcode::Atan:
      return b.div(g, b.add(b.mul(x, x), 1.0));
    case Opcode::Add:
      return g;
    case Opcode::Sub:
      return operand == 0 ? g : apply(Opcode::Neg, g);
    case Opcode::Mul:
      return b.mul(g, node->operands[1 - operand]);
    case Opcode::Fma:
      return operand == 2 ? g : b.mul(g, node->operands[1 - operand]);
    case Opcode::Div:
      return unlessUnused(
          b.div(operand == 0 ? g : apply(Opcode::Neg, b.mul(g, y)), node->operands[1]));
    case Opcode::Rem:
      return operand == 0 ? g
                          : b.mul(g, apply(Opcode::Round, b.div(b.sub(y, x), node->operands[1])));
    case Opcode::Pow:
      return unlessUnused(ofPower(b, node, g, operand));
    case Opcode::Min:
    case Opcode::Max:
      return ofExtreme(b, node, g, operand);
    case Opcode::Select:
      return where(b, operand == 1 ? x : apply(Opcode::Not, x), g);
    default:
      refuseGradient(node);
  }
}

}  // namespace salicon::gradients
