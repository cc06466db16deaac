#include "passes/memory_limit/folded_constants.h"

#include <cstdlib>

#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/graph/viewed.h"

namespace salicon {

Tensor FoldedConstants::fold(Value value) {
  if (const auto* constant = value->as<Constant>()) return constant->tensor;
  std::map<Value, Value> seen;
  const Value known = intern(value, seen);
  if (!folded_.contains(known)) folded_[known] = foldUnpinned(known);
  return folded_[known];
}

Tensor FoldedConstants::standIn(Value value) {
  constexpr int64_t kMostBytesFolded = 1 << 14;
  const int64_t bytes = maxBytes(value->type);
  if (bytes <= kMostBytesFolded || value->as<Constant>()) return fold(value);
  // Views that move nothing give the constant's own bytes, which a plan holds once.
  const Viewed viewed(value);
  const Coordinates position = anyPosition(value->shape());
  const auto* constant = viewed.source->as<Constant>();
  if (constant && constant->tensor.bytes() == bytes &&
      viewed.sourceIndex(position) == flatten(position, value->shape())) {
    return constant->tensor.reshaped(toExtents(value->shape()));
  }

  std::map<Value, Value> seen;
  const auto [entry, isNew] = standIns_.try_emplace(intern(value, seen));
  if (!isNew) return entry->second;
  // The system provides no page for zeros that are never touched.
  const std::shared_ptr<std::byte> zeros(static_cast<std::byte*>(std::calloc(bytes, 1)), std::free);
  if (!zeros) throw std::bad_alloc();
  // Two bits a byte survive the packing of any type.
  for (size_t serial = standIns_.size(), at = 0; serial > 0; serial >>= 2) {
    zeros.get()[at++] = static_cast<std::byte>(serial & 3);
  }
  return entry->second = Tensor(value->dtype(), toExtents(value->shape()), zeros);
}

Value FoldedConstants::intern(Value value, std::map<Value, Value>& seen) {
  if (const auto found = seen.find(value); found != seen.end()) return found->second;
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) operand = intern(operand, seen);

  // Small constants are equal by their contents, and large ones by their storage.
  std::vector<const void*> sources(operands.begin(), operands.end());
  const auto* constant = value->as<Constant>();
  if (constant && constant->tensor.bytes() > Constant::kMostBytesCompared) {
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
