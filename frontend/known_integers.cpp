#include "frontend/known_integers.h"

#include "ir/evaluator.h"

namespace salicon::frontend {
namespace {

/// Enough for two numbers an axis, at any rank in use.
constexpr int64_t kMaxElements = 64;
/// Larger numbers stand for "no limit", as in a Slice's ends, and arithmetic on them would wrap.
constexpr int64_t kMaxMagnitude = int64_t{1} << 48;

using Element = std::optional<Expr>;

bool isWithin(Expr expr, int64_t lowest, int64_t highest) {
  return expr.bounds().min >= lowest && expr.bounds().max <= highest;
}

Element truncatedQuotient(Expr dividend, Expr divisor) {
  if (divisor.bounds().max < 0) return truncatedQuotient(-dividend, -divisor);
  if (divisor.bounds().min <= 0) return std::nullopt;
  return select(less(dividend, 0), -floorDiv(-dividend, divisor), floorDiv(dividend, divisor));
}

Element apply(Opcode opcode, DType dtype, const Elements& operands) {
  const Expr x = operands.front();
  const Expr y = operands.back();
  if (opcode == Opcode::Cast && dtype != DType::Bool) return x;
  if (opcode == Opcode::Select && x.isConstant()) return x.value() != 0 ? operands[1] : y;
  for (Expr operand : operands) {
    if (!isWithin(operand, -kMaxMagnitude, kMaxMagnitude)) return std::nullopt;
  }
  if (infoOf(opcode).domain == Domain::Bits && dtype != DType::Bool) return std::nullopt;
  // clang-format off
  switch (opcode) {
    case Opcode::Cast: return negate(equal(x, 0));
    case Opcode::Neg: return -x;
    case Opcode::Abs: return max(x, -x);
    case Opcode::Add: return x + y;
    case Opcode::Sub: return x - y;
    case Opcode::Mul: return x * y;
    case Opcode::Div: return truncatedQuotient(x, y);
    case Opcode::Rem:
      if (const Element quotient = truncatedQuotient(x, y)) return x - *quotient * y;
      return std::nullopt;
    case Opcode::Min: return min(x, y);
    case Opcode::Max: return max(x, y);
    case Opcode::Not: return negate(x);
    case Opcode::And: return both(x, y);
    case Opcode::Or: return negate(both(negate(x), negate(y)));
    case Opcode::Xor: return negate(equal(x, y));
    case Opcode::Equal: return equal(x, y);
    case Opcode::Less: return less(x, y);
    case Opcode::LessEqual: return lessEqual(x, y);
    case Opcode::Select: return select(x, operands[1], y);
    default: return std::nullopt;
  }
  // clang-format on
}

/// Whether a value of this type would not have wrapped. No tensor has 2^31 elements along an axis,
/// but a bound may say so, and exporters do hold sizes in 32 bits.
bool fits(Expr expr, DType dtype) {
  if (isSigned(dtype) && bytesOf(dtype) >= 4 && !expr.isConstant()) return true;
  if (dtype == DType::Bool || dtype == DType::I64) return true;
  if (dtype == DType::U64) return expr.bounds().min >= 0;
  return isWithin(expr, identityOf(Opcode::Max, dtype).integer,
                  identityOf(Opcode::Min, dtype).integer);
}

/// Derives one element of a node from its operands' elements.
class ElementRule {
 public:
  ElementRule(Value node, const std::vector<Elements>& operands, int64_t index)
      : node_(node),
        operands_(operands),
        index_(index),
        position_(unflatten(index, node->shape())) {}

  Element operator()(const auto& /*op*/) const { return std::nullopt; }

  Element operator()(const Iota& op) const {
    return position_.empty() ? op.start : op.start + position_[op.axis] * op.step;
  }

  Element operator()(const Map& op) const {
    Elements arguments;
    for (const Elements& operand : operands_) arguments.push_back(operand[index_]);
    return apply(op.opcode, node_->dtype(), arguments);
  }

  Element operator()(const View& op) const {
    const SourcePosition source = sourcePosition(op.step, node_->operands[0]->shape(), position_);
    if (source.inside == 0) return std::get<Pad>(op.step).fill.integer;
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
    position.push_back(*at(1, {first, last}));
    position.insert(position.end(), last, position_.end());
    return at(0, position);
  }

  Element operator()(const Check& /*op*/) const {
    return operands_[0][index_] == always() ? Element(operands_[1][index_]) : std::nullopt;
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
  const std::vector<Elements>& operands_;
  int64_t index_;
  Coordinates position_;
};

}  // namespace

const std::optional<Elements>& KnownIntegers::elementsOf(Value value) {
  if (auto found = known_.find(value); found != known_.end()) return found->second;
  return known_.emplace(value, derive(value)).first->second;
}

std::optional<Elements> KnownIntegers::derive(Value value) {
  const std::optional<int64_t> count = elementCount(value->shape()).constant();
  if (isFloat(value->dtype()) || !isStatic(value->shape()) || *count > kMaxElements ||
      value->as<Input>()) {
    return std::nullopt;
  }
  Elements elements;
  if (value->foldable) {
    const Tensor tensor = fold(value);
    for (int64_t i = 0; i < *count; ++i) {
      if (value->dtype() == DType::U64 && tensor.at(i).integer < 0) return std::nullopt;
      elements.emplace_back(tensor.at(i).integer);
    }
    return elements;
  }

  std::vector<Elements> operands;
  for (Value operand : value->operands) {
    if (!elementsOf(operand)) return std::nullopt;
    operands.push_back(*elementsOf(operand));
  }
  for (int64_t i = 0; i < *count; ++i) {
    const Element element = std::visit(ElementRule(value, operands, i), value->op);
    if (!element || !fits(*element, value->dtype())) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

Value KnownIntegers::simplify(Value value, Builder& builder) {
  const std::optional<Elements>& elements = elementsOf(value);
  if (!elements || value->as<Constant>()) return value;
  if (!isStatic(*elements)) {
    const Value simple =
        builder.cast(builder.reshape(vectorOf(builder, *elements), value->shape()), value->dtype());
    known_.emplace(simple, elements);
    return simple;
  }
  return builder.constant(
      Tensor::ofIntegers(value->dtype(), toExtents(value->shape()), toExtents(*elements)));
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
