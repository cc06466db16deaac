#include "frontend/node/ragged.h"

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "ir/graph/axes.h"

namespace salicon::frontend {
namespace {

Sequence concatenate(Builder& b, std::vector<Sequence> stacks) {
  const TensorType first = stacks[0].stacked->type;
  for (const Sequence& stack : stacks) {
    if (stack.stacked->shape().size() != first.shape.size())
      refuse("the sequence must hold tensors of one rank here");
  }
  for (int axis = 1; axis < std::ssize(first.shape); ++axis) {
    Expr capacity = first.shape[axis];
    bool isRagged = false;
    for (const Sequence& stack : stacks) {
      isRagged |= stack.sizes.contains(axis) || stack.stacked->shape()[axis] != capacity;
      capacity = max(capacity, stack.stacked->shape()[axis]);
    }
    if (!isRagged) continue;
    for (Sequence& stack : stacks) stack = withRoom(b, stack, axis, capacity);
  }
  const auto join = [&](const auto& partOf) {
    std::vector<Value> parts;
    parts.reserve(stacks.size());
    for (const Sequence& stack : stacks) parts.push_back(partOf(stack));
    return b.concat(parts, 0);
  };
  Sequence all = stacks[0];
  all.stacked = join([](const Sequence& stack) { return stack.stacked; });
  for (auto& entry : all.sizes)
    entry.second = join([&](const Sequence& stack) { return stack.sizes.at(entry.first); });
  return all;
}

/// The stack with an axis cut to a scalar, which is at most its extent.
Value cutTo(Builder& b, Value stack, int axis, Value size) {
  const Expr capacity = stack->shape()[axis];
  return b.slice(stack, axis, 0,
                 min(b.bindDim(size, "item", {0, capacity.bounds().max}), capacity));
}

}  // namespace

Sequence asStack(Builder& b, const Sequence& sequence) {
  if (sequence.stacked) return sequence;
  if (sequence.items.empty()) refuse("the sequence is empty");
  std::vector<Sequence> stacks;
  stacks.reserve(sequence.items.size());
  for (Value item : sequence.items) {
    stacks.push_back({.stacked = withAxis(b, item, 0),
                      .followsEarlierIterations = sequence.followsEarlierIterations});
  }
  return concatenate(b, std::move(stacks));
}

Sequence withRoom(Builder& b, Sequence stack, int axis, Expr capacity) {
  const Shape shape = stack.stacked->shape();
  if (!stack.sizes.contains(axis))
    stack.sizes[axis] = b.broadcast(b.dimension(shape[axis]), {shape[0]});
  stack.stacked = b.padAxis(stack.stacked, axis, 0, capacity - shape[axis]);
  return stack;
}

Sequence withoutPadding(Builder& b, Sequence stack, int axis) {
  if (!stack.sizes.contains(axis)) return stack;
  const Value sizes = stack.sizes.extract(axis).mapped();
  const Value largest = b.max(b.reduce(Opcode::Max, sizes, {0}), 0.0);
  const Value agree = isAtMost(b, largest, b.reduce(Opcode::Min, sizes, {0}));
  stack.stacked = cutTo(b, stack.stacked, axis,
                        b.check(agree, largest, "the items of a sequence differ in shape"));
  return stack;
}

Sequence joined(Builder& b, const Sequence& first, const Sequence& second) {
  if (!first.isEmptyList()) return concatenate(b, {asStack(b, first), asStack(b, second)});
  Sequence all = second;
  all.followsEarlierIterations = first.followsEarlierIterations;
  return all;
}

Value itemAt(Builder& b, const Sequence& sequence, Expr position) {
  if (position.isConstant() && !sequence.stacked) return sequence.items[position.value()];
  const Sequence stack = asStack(b, sequence);
  Value rows = stack.stacked;
  for (const auto& [axis, sizes] : stack.sizes)
    rows = cutTo(b, rows, axis, rowOf(b, sizes, 0, position));
  return rowOf(b, rows, 0, position);
}

Value unpaddedPositions(Builder& b, Value sizes, Expr capacity, Expr total) {
  const Value isUsed = b.less(b.iota(capacity), withAxis(b, sizes, 1));
  return b.composite(NonZero{total}, {mergeAxes(b, isUsed, 0)});
}

}  // namespace salicon::frontend
