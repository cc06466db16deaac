// Softmax and normalization: a tensor combined with statistics of its own lines.
#include <algorithm>
#include <cmath>

#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

/// Reshapes keep elements in order, so between a reduction and its broadcast they change nothing.
Value plain(Value value) {
  value = uncast(value);
  while (value && value->asView<Reshape>()) value = uncast(value->operands[0]);
  return value;
}

/// A broadcast that gives each element a number computed from its own line.
class Spread {
 public:
  explicit Spread(Value value) {
    value = uncast(value);
    if (value && value->asView<Broadcast>()) broadcast_ = value;
  }

  /// The number for each line.
  Value source() const { return broadcast_ ? plain(broadcast_->operands[0]) : nullptr; }

  /// The operand of a Reduce whose results are repeated along just the axes that it reduced.
  Value reduced(Value value, Opcode combiner) {
    value = plain(value);
    const auto* reduce = value ? value->as<Reduce>() : nullptr;
    if (!reduce || reduce->combiner != combiner) return nullptr;
    Shape kept = value->operands[0]->shape();
    if (kept != broadcast_->shape()) return nullptr;
    for (int axis : reduce->axes) kept[axis] = 1;
    if (kept != broadcast_->operands[0]->shape()) return nullptr;
    axes_ = reduce->axes;
    return value->operands[0];
  }

  /// The same for a sum that is divided by its number of terms.
  Value averaged(Value value) {
    value = plain(value);
    const Multiple multiple = asMultiple(value);
    const Value terms =
        reduced(multiple.of == value ? operandOf(value, Opcode::Div) : multiple.of, Opcode::Add);
    if (!terms) return nullptr;
    const Expr count = elementCount(pick(terms->shape(), axes_));
    if (multiple.of == value)
      return holds(operandOf(value, Opcode::Div, 1), count) ? terms : nullptr;
    const auto fixed = static_cast<double>(count.constant().value_or(0));
    return std::abs(multiple.factor * fixed - 1) < 1e-6 ? terms : nullptr;
  }

  const Axes& axes() const { return axes_; }

 private:
  static bool holds(Value value, Expr dimension) {
    while (value->asView<Broadcast>() || value->asView<Reshape>() || value->isMap(Opcode::Cast)) {
      value = value->operands[0];
    }
    return value->rank() == 0 && value->as<Iota>() && value->as<Iota>()->start == dimension;
  }

  Value broadcast_ = nullptr;
  Axes axes_;
};

bool same(Value lhs, Value rhs) { return lhs && unwiden(lhs) == unwiden(rhs); }

struct Radicand {
  Value variance;
  double epsilon;
};

/// What is under the square root that `scale` is or, unless it `divides`, is the reciprocal of.
Radicand underRoot(Value scale, bool divides) {
  Value sum = nullptr;
  if (uniformValue(operandOf(scale, Opcode::Pow, 1)) == (divides ? 0.5 : -0.5)) {
    sum = operandOf(scale, Opcode::Pow);
  } else if (divides) {
    sum = operandOf(scale, Opcode::Sqrt);
  } else if (uniformValue(operandOf(scale, Opcode::Div)) == 1) {
    sum = operandOf(plain(operandOf(scale, Opcode::Div, 1)), Opcode::Sqrt);
  }
  sum = plain(sum);
  for (int side : {0, 1}) {
    if (const auto epsilon = uniformValue(operandOf(sum, Opcode::Add, side))) {
      return {operandOf(sum, Opcode::Add, 1 - side), *epsilon};
    }
  }
  return {sum, 0};
}

/// The root mean square of `deviation`, by which a normalization divides.
struct Scale {
  Value deviation;
  Axes axes;
  double epsilon;
};

std::optional<Scale> parseScale(Value broadcast, bool divides) {
  Spread spread(broadcast);
  const auto [variance, epsilon] = underRoot(spread.source(), divides);
  const Value squares = spread.averaged(variance);
  const Value deviation = operandOf(squares, Opcode::Mul, 0);
  if (!same(deviation, operandOf(squares, Opcode::Mul, 1))) return std::nullopt;
  return Scale{deviation, spread.axes(), epsilon};
}

/// The `x` of a deviation that is `x - mean(x)` over the scale's axes, or null.
Value uncentered(const Scale& scale) {
  const Value x = operandOf(scale.deviation, Opcode::Sub);
  Spread mean(operandOf(scale.deviation, Opcode::Sub, 1));
  return same(mean.averaged(mean.source()), x) && mean.axes() == scale.axes ? x : nullptr;
}

}  // namespace

// Without the subtracted maximum it is another function, which overflows.
std::optional<Match> matchSoftmax(Value root, const Uses& /*uses*/) {
  const bool logarithm = root->isMap(Opcode::Sub);
  if (!logarithm && !root->isMap(Opcode::Div)) return std::nullopt;
  Spread total(root->operands[1]);
  const Value powers = total.reduced(
      logarithm ? operandOf(total.source(), Opcode::Log) : total.source(), Opcode::Add);
  const Value shifted = operandOf(powers, Opcode::Exp);
  if (!same(logarithm ? shifted : powers, root->operands[0])) return std::nullopt;

  const Value x = operandOf(shifted, Opcode::Sub);
  Spread largest(operandOf(shifted, Opcode::Sub, 1));
  if (!same(largest.reduced(largest.source(), Opcode::Max), x) || total.axes().size() != 1 ||
      largest.axes() != total.axes()) {
    return std::nullopt;
  }
  return unaryMatch(Softmax{total.axes()[0], logarithm}, x, root);
}

std::optional<Match> matchNormalization(Value root, const Uses& uses) {
  const bool divides = root->isMap(Opcode::Div);
  if (!divides && !root->isMap(Opcode::Mul)) return std::nullopt;
  const int side = !divides && Spread(root->operands[0]).source() ? 0 : 1;
  const std::optional<Scale> scale = parseScale(root->operands[side], divides);
  if (!scale || !same(scale->deviation, root->operands[1 - side])) return std::nullopt;

  if (const Value x = uncentered(*scale)) {
    Match centered = unaryMatch(Normalization{scale->axes, scale->epsilon}, x, root);
    if (canReplace(root, centered, uses)) return centered;
  }
  return unaryMatch(Normalization{scale->axes, scale->epsilon, false}, scale->deviation, root);
}

std::optional<Match> matchFoldedNormalization(Value root, const Uses& /*uses*/) {
  const Value scaled = operandOf(root, Opcode::Add, 0);
  const Value offset = operandOf(root, Opcode::Add, 1);
  const Value factor = operandOf(scaled, Opcode::Mul, 1);
  const std::optional<Scale> scale = parseScale(operandOf(factor, Opcode::Mul, 0), false);
  const Value x = scale ? uncentered(*scale) : nullptr;
  const Value scaledMean = operandOf(offset, Opcode::Sub, 1);
  if (!same(x, operandOf(scaled, Opcode::Mul, 0)) ||
      !same(operandOf(scaledMean, Opcode::Mul, 0), operandOf(scale->deviation, Opcode::Sub, 1)) ||
      !same(operandOf(scaledMean, Opcode::Mul, 1), factor)) {
    return std::nullopt;
  }
  Match match = unaryMatch(Normalization{scale->axes, scale->epsilon}, x, root);
  match.leaves.push_back(operandOf(factor, Opcode::Mul, 1));
  match.leaves.push_back(operandOf(offset, Opcode::Sub, 0));
  match.build = [normalize = match.build](Builder& b, const std::vector<Value>& leaves) {
    const Value y = normalize(b, leaves);
    return b.add(b.mul(y, b.cast(leaves[1], y->dtype())), b.cast(leaves[2], y->dtype()));
  };
  return match;
}

}  // namespace salicon
