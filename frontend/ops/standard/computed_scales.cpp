#include "frontend/ops/standard/computed_scales.h"

#include <algorithm>
#include <cmath>

#include "ir/eval/evaluator.h"
#include "ir/graph/axes.h"

namespace salicon::frontend {
namespace {

/// The element that a node copies to this position of its result, if that is known.
std::optional<std::pair<Value, int64_t>> copiedElement(Builder& b, Value node, int64_t index) {
  if (const Value outer = b.capturedBy(node)) return std::pair(outer, index);
  Coordinates position = unflatten(index, node->shape());
  Value source = nullptr;
  if (const auto* view = node->as<View>(); view && !node->asView<Pad>()) {
    source = node->operands[0];
    position = sourcePosition(view->step, source->shape(), position).coordinates;
  } else if (const auto* concat = node->as<Concat>()) {
    Expr& along = position[concat->axis];
    for (Value piece : node->operands) {
      source = piece;
      if (!isStatic(piece->shape()) || less(along, piece->shape()[concat->axis]) != 0) break;
      along = along - piece->shape()[concat->axis];
    }
  }
  if (!source || !isStatic(source->shape())) return std::nullopt;
  const std::optional<int64_t> flat = flatten(position, source->shape()).constant();
  return flat ? std::optional(std::pair(source, *flat)) : std::nullopt;
}

std::pair<Value, int64_t> originOfElement(Builder& b, Value tensor, int64_t index) {
  std::pair element(tensor, index);
  while (!element.first->foldable) {
    const auto source = copiedElement(b, element.first, element.second);
    if (!source) break;
    element = *source;
  }
  return element;
}

/// `factor * numerator / denominator`
struct ScaleRatio {
  double factor = 1;
  Expr numerator = 1;
  Expr denominator = 1;

  double upperBound() const {
    const bool isWhole = mod(numerator, denominator) == 0;
    const auto quotient = static_cast<double>(floorDiv(numerator, denominator).bounds().max);
    return factor * (isWhole ? quotient : quotient + 1);
  }
};

class ScaleBounds {
 public:
  ScaleBounds(const OnnxNode& node, Builder& b) : node_(node), b_(b) {}

  /// A bound on the product of `by` and an element, or infinity.
  double ofProduct(const ScaleRatio& by, Value tensor, int64_t index) {
    const auto [node, at] = originOfElement(b_, tensor, index);
    if (const auto ratio = ratioOf(node, at)) return times(by, *ratio).upperBound();
    if (!node->as<Map>() || --budget_ < 0) return HUGE_VAL;
    const Value first = node->operands.front();
    const Value last = node->operands.back();
    switch (node->as<Map>()->opcode) {
      case Opcode::Cast:
        return ofProduct(by, first, at);
      case Opcode::Add:
        return ofProduct(by, first, at) + ofProduct(by, last, at);
      case Opcode::Min:
        return std::min(ofProduct(by, first, at), ofProduct(by, last, at));
      case Opcode::Max:
        return std::max(ofProduct(by, first, at), ofProduct(by, last, at));
      case Opcode::Select:
        return std::max(ofProduct(by, node->operands[1], at), ofProduct(by, last, at));
      default:
        return HUGE_VAL;
    }
  }

 private:
  static ScaleRatio times(const ScaleRatio& lhs, const ScaleRatio& rhs) {
    return {lhs.factor * rhs.factor, lhs.numerator * rhs.numerator,
            lhs.denominator * rhs.denominator};
  }

  std::optional<ScaleRatio> ratioOf(Value tensor, int64_t index) {
    const auto [node, at] = originOfElement(b_, tensor, index);
    if (--budget_ < 0) return std::nullopt;
    const Value scalar = traceElement(b_, node, at);
    if (scalar->foldable) return ScaleRatio{fold(scalar).at(0).toDouble()};
    if (const auto whole = wholeNumber(scalar)) return ScaleRatio{1, *whole};
    if (node->isMap(Opcode::Cast) && isFloat(node->dtype())) return ratioOf(node->operands[0], at);
    const bool divides = node->isMap(Opcode::Div);
    if (!divides && !node->isMap(Opcode::Mul)) return std::nullopt;
    const std::optional<ScaleRatio> lhs = ratioOf(node->operands[0], at);
    const std::optional<ScaleRatio> rhs = ratioOf(node->operands[1], at);
    if (!lhs || !rhs || (divides && rhs->numerator.bounds().max <= 0)) return std::nullopt;
    return times(*lhs,
                 divides ? ScaleRatio{1 / rhs->factor, rhs->denominator, rhs->numerator} : *rhs);
  }

  std::optional<Expr> wholeNumber(Value scalar) const {
    const Value truncated = b_.cast(scalar, DType::I64);
    const Value isWhole = b_.map(Opcode::Equal, {scalar, b_.cast(truncated, scalar->dtype())});
    const std::optional<Elements> elements = node_.knownElements(truncated);
    if (!elements || node_.knownElements(isWhole) != Elements{always()}) return std::nullopt;
    return elements->at(0);
  }

  const OnnxNode& node_;
  Builder& b_;
  /// A formula that shares its parts could take exponentially long.
  int budget_ = 100;
};

}  // namespace

Value traceElement(Builder& b, Value tensor, int64_t index) {
  const auto [origin, at] = originOfElement(b, tensor, index);
  return rowOf(b, b.reshape(origin, {elementCount(origin->shape())}), 0, at);
}

std::optional<int64_t> boundOfScaled(const OnnxNode& node, Builder& b, Expr extent, Value scale) {
  const double most = std::ceil(ScaleBounds(node, b).ofProduct({1, extent}, scale, 0));
  return most >= 0 && most < INT32_MAX ? std::optional(static_cast<int64_t>(most)) : std::nullopt;
}

}  // namespace salicon::frontend
