#include "passes/patterns/pattern.h"

#include <algorithm>
#include <set>

#include "ir/eval/evaluator.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/weight_guards.h"

namespace salicon {
namespace {

/// Adds the values from which a leaf is reached, and says whether `value` is one or is a leaf.
bool collectInterior(Value value, const std::vector<Value>& leaves, std::set<Value>& interior) {
  if (interior.contains(value) || std::ranges::count(leaves, value) != 0 ||
      std::ranges::count(leaves, unwiden(value)) != 0) {
    return true;
  }
  if (value->foldable) return false;
  for (Value operand : value->operands) {
    if (collectInterior(operand, leaves, interior)) interior.insert(value);
  }
  return interior.contains(value);
}

Value repeatedNumber(Value value) {
  while (value && (value->asView<Broadcast>() || value->asView<Reshape>())) {
    value = value->operands[0];
  }
  return value && value->foldable && elementCount(value->shape()) == 1 ? value : nullptr;
}

}  // namespace

bool canReplace(Value root, const Match& match, const Uses& uses) {
  std::set<Value> interior;
  collectInterior(root, match.leaves, interior);
  const auto keepsPrecision = [&](Value inner) {
    const auto isHeld = [&](Value end) {
      const DType dtype = originalType(end);
      return isFloat(dtype) &&
             (dtype == inner->dtype() || holdsEveryValueOf(inner->dtype(), dtype));
    };
    if (inner->attributes.keepsFp32 && !root->attributes.keepsFp32) return false;
    return !isFloat(inner->dtype()) || isHeld(root) || std::ranges::any_of(match.leaves, isHeld);
  };
  const auto isInterior = [&](Value value) { return interior.contains(value); };
  return std::ranges::all_of(interior, [&](Value inner) {
    return inner == root || (!uses.isOutput(inner) && keepsPrecision(inner) &&
                             std::ranges::all_of(uses.users(inner), isInterior));
  });
}

std::optional<double> uniformValue(Value value) {
  const Value number = repeatedNumber(value);
  return number ? std::optional(fold(number).at(0).toDouble()) : std::nullopt;
}

std::optional<double> fixedUniformValue(Value value) {
  value = repeatedNumber(value);
  return value && !value->isReplaceable ? uniformValue(value) : std::nullopt;
}

bool isUniformly(Value value, double number) {
  value = repeatedNumber(value);
  if (!value || foldUnpinned(value).at(0).toDouble() != number) return false;
  pin(value);
  return true;
}

Value unwiden(Value value) {
  while (value && widens(value) && isFloat(value->operands[0]->dtype())) value = value->operands[0];
  return value;
}

Value uncast(Value value) {
  while (value && value->isMap(Opcode::Cast) && isFloat(value->dtype()) &&
         isFloat(value->operands[0]->dtype())) {
    value = value->operands[0];
  }
  return value;
}

Value operandOf(Value value, Opcode opcode, int index) {
  value = uncast(value);
  return value && value->isMap(opcode) ? value->operands[index] : nullptr;
}

Multiple asMultiple(Value value) {
  for (int side : {0, 1}) {
    if (const auto factor = uniformValue(operandOf(value, Opcode::Mul, side))) {
      return {operandOf(value, Opcode::Mul, 1 - side), *factor};
    }
  }
  if (const auto divisor = uniformValue(operandOf(value, Opcode::Div, 1))) {
    return {operandOf(value, Opcode::Div), 1 / *divisor};
  }
  return {value};
}

Match unaryMatch(CompositeKind kind, Value operand, Value root) {
  operand = unwiden(operand);
  const DType dtype =
      holdsEveryValueOf(root->dtype(), operand->dtype()) ? root->dtype() : operand->dtype();
  return {{operand}, [kind = std::move(kind), dtype](Builder& b, const std::vector<Value>& leaves) {
            return b.composite(kind, {b.cast(leaves[0], dtype)});
          }};
}

Graph replaceMatches(const Graph& graph, const std::vector<Matcher>& matchers) {
  const Uses uses(graph);
  // A leaf is an operand of the root or of a node before it, so its twin is known in time.
  ValueMap<Value> twins(graph);
  WeightGuards* guards = guardsOf(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    for (size_t i = 0; i < operands.size(); ++i) twins[node->operands[i]] = operands[i];
    if (node->foldable || !isFloat(node->dtype()) || node->isMap(Opcode::Cast)) return nullptr;
    for (const Matcher& matcher : matchers) {
      // What a matcher has read matters only if its match is taken.
      const size_t pins = guards ? guards->pinned.size() : 0;
      const std::optional<Match> match = matcher(node, uses);
      if (!match || !canReplace(node, *match, uses)) {
        if (guards) guards->pinned.resize(pins);
        continue;
      }
      std::vector<Value> leaves = match->leaves;
      for (Value& leaf : leaves) leaf = twins[leaf];
      return b.cast(b.conform(match->build(b, leaves), node->shape(), "extents"), node->dtype());
    }
    return nullptr;
  });
}

}  // namespace salicon
