#include "passes/memory/folded_constants.h"

#include "ir/builder.h"
#include "ir/evaluator.h"

namespace salicon {

Tensor FoldedConstants::fold(Value value) {
  if (const auto* constant = value->as<Constant>()) return constant->tensor;
  std::map<Value, Value> seen;
  const Value known = intern(value, seen);
  if (!folded_.contains(known)) folded_[known] = salicon::fold(known);
  return folded_[known];
}

Value FoldedConstants::intern(Value value, std::map<Value, Value>& seen) {
  if (const auto found = seen.find(value); found != seen.end()) return found->second;
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) operand = intern(operand, seen);

  // Small constants are equal by their contents, and large ones by their storage.
  constexpr int64_t kMostSmallBytes = 64;
  std::vector<const void*> sources(operands.begin(), operands.end());
  const auto* constant = value->as<Constant>();
  if (constant && constant->tensor.bytes() > kMostSmallBytes) {
    sources.push_back(constant->tensor.data());
  }
  for (auto [entry, end] = bySources_.equal_range(sources); entry != end; ++entry) {
    const Value other = entry->second;
    if (other->type == value->type && other->op == value->op) return seen[value] = other;
  }
  const Value added = Builder(known_).copy(value, std::move(operands));
  bySources_.emplace(std::move(sources), added);
  return seen[value] = added;
}

}  // namespace salicon
