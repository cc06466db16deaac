#include "frontend/shapes/known_integers.h"

#include "ir/eval/evaluator.h"
#include "ir/graph/weight_guards.h"

namespace salicon::frontend {
namespace {

/// Enough for two numbers an axis, at any rank in use.
constexpr int64_t kMaxElements = 64;
/// Floats are followed only on demand, by recursion, which a long chain must not exhaust.
constexpr int kMaxDepth = 200;

using Element = std::optional<Fraction>;
using Fractions = std::vector<Fraction>;

Fractions toFractions(const Elements& elements) {
  Fractions fractions;
  for (Expr element : elements) fractions.push_back({element});
  return fractions;
}

/// Derives one element of a node from its operands' elements.
class ElementRule {
 public:
  ElementRule(Value node, const std::vector<Fractions>& operands, int64_t index)
      : node_(node),
        operands_(operands),
        index_(index),
        position_(unflatten(index, node->shape())) {}

  Element operator()(const auto& /*op*/) const { return std::nullopt; }

  Element operator()(const Iota& op) const {
    return Fraction{position_.empty() ? op.start : op.start + position_[op.axis] * op.step};
  }

  Element operator()(const Map& op) const {
    Fractions arguments;
    for (const Fractions& operand : operands_) arguments.push_back(operand[index_]);
    return apply(op.opcode, node_->dtype(), arguments);
  }

  Element operator()(const View& op) const {
    const SourcePosition source = sourcePosition(op.step, node_->operands[0]->shape(), position_);
    if (source.inside == 0) return toFraction(std::get<Pad>(op.step).fill);
    return source.inside == always() ? at(0, source.coordinates) : std::nullopt;
  }

  Element operator()(const Concat& op) const {
    Coordinates position = position_;
    for (size_t piece = 0;; ++piece) {
      const Expr extent = node_->operands[piece]->shape()[op.axis];
      if (position[op.axis].value() < extent.value()) return at(piece, position);
      position[op.axis] = position[op.axis] - extent;
    }
  }

  Element operator()(const Gather& op) const {
    const auto first = position_.begin() + op.axis;
    const auto last = first + node_->operands[1]->rank();
    Coordinates position(position_.begin(), first);
    position.push_back(at(1, {first, last})->numerator);
    position.insert(position.end(), last, position_.end());
    return at(0, position);
  }

  Element operator()(const Check& /*op*/) const {
    const bool holds = operands_[0][index_].numerator == always();
    return holds ? Element(operands_[1][index_]) : std::nullopt;
  }

  Element operator()(const Reduce& op) const {
    if (elementCount(node_->shape()) != 1 || operands_[0].empty()) return std::nullopt;
    Element total = operands_[0][0];
    for (size_t i = 1; total && i < operands_[0].size(); ++i) {
      total = apply(op.combiner, node_->dtype(), {*total, operands_[0][i]});
    }
    return total;
  }

 private:
  Element at(size_t operand, const Coordinates& position) const {
    const auto index = flatten(position, node_->operands[operand]->shape()).constant();
    return index ? Element(operands_[operand].at(*index)) : std::nullopt;
  }

  Value node_;
  const std::vector<Fractions>& operands_;
  int64_t index_;
  Coordinates position_;
};

}  // namespace

std::optional<Elements> KnownIntegers::elementsOf(Value value) {
  const Fractions* fractions = isFloat(value->dtype()) ? nullptr : fractionsOf(value, 0);
  if (!fractions) return std::nullopt;
  if (weightsBehind_.contains(value)) std::ranges::for_each(weightsBehind_.at(value), pin);
  Elements elements;
  for (const Fraction& fraction : *fractions) elements.push_back(fraction.numerator);
  return elements;
}

bool KnownIntegers::isSmall(Value value) {
  return !isCoded(value->dtype()) && isStatic(value->shape()) &&
         elementCount(value->shape()).value() <= kMaxElements;
}

void KnownIntegers::learn(Value value, const Elements& elements) {
  known_[value] = toFractions(elements);
  unknown_.clear();
}

const Fractions* KnownIntegers::fractionsOf(Value value, int depth) {
  if (auto found = known_.find(value); found != known_.end()) return &found->second;
  if (!isSmall(value) || unknown_.contains(value)) return nullptr;
  if (std::optional<Fractions> derived = derive(value, depth)) {
    return &(known_[value] = std::move(*derived));
  }
  unknown_.insert(value);
  return nullptr;
}

std::optional<Fractions> KnownIntegers::derive(Value value, int depth) {
  if (const Value outer = b_.capturedBy(value)) {
    const Fractions* fractions = fractionsOf(outer, depth);
    inheritWeights(value, outer);
    return fractions ? std::optional(*fractions) : std::nullopt;
  }
  if (value->as<Input>() || value->as<Result>() || depth > kMaxDepth) return std::nullopt;
  const int64_t count = elementCount(value->shape()).value();
  const Tensor folded = value->foldable ? foldUnpinned(value) : Tensor();
  if (value->isReplaceable) weightsBehind_[value] = {value};
  std::vector<Fractions> operands;
  for (size_t i = 0; !value->foldable && i < value->operands.size(); ++i) {
    const Fractions* operand = fractionsOf(value->operands[i], depth + 1);
    if (!operand) return std::nullopt;
    operands.push_back(*operand);
    inheritWeights(value, value->operands[i]);
  }
  Fractions fractions;
  for (int64_t i = 0; i < count; ++i) {
    const Element element = value->foldable
                                ? toFraction(folded.at(i))
                                : std::visit(ElementRule(value, operands, i), value->op);
    if (!element) return std::nullopt;
    fractions.push_back(*element);
  }
  return fractions;
}

void KnownIntegers::inheritWeights(Value value, Value source) {
  if (!weightsBehind_.contains(source)) return;
  weightsBehind_[value].merge(std::set(weightsBehind_.at(source)));
}

Value KnownIntegers::build(const TensorType& type, const Elements& elements) {
  if (isStatic(elements)) {
    return b_.constant(Tensor::ofIntegers(type.dtype, toExtents(type.shape), toExtents(elements)));
  }
  const Value value = b_.cast(b_.reshape(vectorOf(b_, elements), type.shape), type.dtype);
  known_.emplace(value, toFractions(elements));
  return value;
}

Value KnownIntegers::simplify(Value value) {
  if (value->as<Constant>() || value->isReplaceable) return value;
  const std::optional<Elements> elements = elementsOf(value);
  return elements ? build(value->type, *elements) : value;
}

Value vectorOf(Builder& builder, const Elements& elements) {
  const auto count = static_cast<int64_t>(elements.size());
  if (isStatic(elements)) {
    return builder.constant(Tensor::ofIntegers(DType::I64, {count}, toExtents(elements)));
  }
  std::vector<Value> pieces;
  for (Expr element : elements) pieces.push_back(builder.iota(1, element, 0));
  return builder.concat(pieces, 0);
}

}  // namespace salicon::frontend
