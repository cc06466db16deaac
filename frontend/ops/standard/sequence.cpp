// Sequences and optionals, which exist only while compiling.
#include <algorithm>

#include "frontend/node/indices.h"
#include "frontend/node/ragged.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

Sequence sequenceInput(const OnnxNode& node) {
  const OnnxValue operand = node.operand(0);
  const auto* sequence = std::get_if<Sequence>(&operand);
  if (!sequence) refuse("input 0 must be a sequence");
  return *sequence;
}

/// An input that counts from either end, and may lie `beyond` places past the last item.
Expr positionOf(const OnnxNode& node, Builder& b, int index, Expr length, int beyond) {
  const Expr given = node.expressionOf(index);
  const Expr position = fromFront(given, length);
  b.require(both(lessEqual(0, position), less(position, length + beyond)),
            fmt::format("position {} is out of range for a sequence of {}", toString(given),
                        toString(length)));
  return max(min(position, length + beyond - 1), 0);
}

/// The sequence with `removed` items at `position` replaced by `added`, which may be null.
Sequence spliced(Builder& b, const Sequence& sequence, Expr position, int removed, Value added) {
  if (position.isConstant() && sequence.length().isConstant()) {
    std::vector<Value> items = sequence.listed(b);
    const auto first = items.begin() + position.value();
    const auto next = items.erase(first, first + removed);
    if (added) items.insert(next, added);
    return {std::move(items)};
  }
  if (!sequence.sizes.empty()) refuse("the sequence must hold one shape here");
  const Value rows = sequence.stack(b);
  const Expr after = position + removed;
  std::vector<Value> pieces{b.slice(rows, 0, 0, position)};
  if (added) pieces.push_back(withAxis(b, added, 0));
  pieces.push_back(b.slice(rows, 0, after, sequence.length() - after));
  return {.stacked = b.concat(pieces, 0)};
}

Results importInsert(const OnnxNode& node, Builder& b) {
  Sequence sequence = sequenceInput(node);
  if (node.hasInput(2)) {
    const Expr position = positionOf(node, b, 2, sequence.length(), 1);
    return OnnxValues{spliced(b, sequence, position, 0, node.input(1))};
  }
  if (sequence.stacked)
    return OnnxValues{joined(b, sequence, Sequence{std::vector{node.input(1)}})};
  sequence.items.append(node.input(1));
  return OnnxValues{sequence};
}

Results importErase(const OnnxNode& node, Builder& b) {
  const Sequence sequence = sequenceInput(node);
  const Expr length = sequence.length();
  b.require(less(0, length), "the sequence is empty");
  const Expr position = node.hasInput(1) ? positionOf(node, b, 1, length, 0) : length - 1;
  return OnnxValues{spliced(b, sequence, position, 1, nullptr)};
}

Value importAt(const OnnxNode& node, Builder& b) {
  const Sequence sequence = sequenceInput(node);
  return itemAt(b, sequence, positionOf(node, b, 1, sequence.length(), 0));
}

/// Pieces of one element along `axis`, however many there are.
Sequence unstacked(Builder& b, Value x, int axis, bool keepAxis) {
  const Value rows = moveAxis(b, x, axis, 0);
  return {.stacked = keepAxis ? withAxis(b, rows, axis + 1) : rows};
}

/// Pieces of `size` along `axis`, however many there are. The last may be smaller.
Sequence chunked(Builder& b, Value x, int axis, Expr size) {
  const Expr extent = x->shape()[axis];
  const Expr count = ceilDiv(extent, size);
  const Expr missing = count * size - extent;
  Shape shape = x->shape();
  shape[axis] = size;
  shape.insert(shape.begin() + axis, count);
  const Value whole = b.reshape(b.padAxis(x, axis, 0, missing), shape);
  Sequence pieces{.stacked = moveAxis(b, whole, axis, 0)};
  if (missing != 0) pieces.sizes[axis + 1] = b.min(b.iota(count, extent, -size), b.dimension(size));
  return pieces;
}

Results importSplitToSequence(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  const int axis = node.axis(x->rank(), 0);
  const Expr extent = x->shape()[axis];
  const bool keepAxis = node.flag("keepdims", true);
  if (!node.hasInput(1)) return OnnxValues{unstacked(b, x, axis, keepAxis)};
  // PyTorch splits into single elements by a list of ones as long as the axis.
  const Value split = node.input(1);
  if (split->rank() == 1 && !isStatic(split->shape()) && split->asView<Broadcast>()) {
    if (node.knownElements(split->operands[0]) == Elements{1}) {
      b.require(equal(split->shape()[0], extent), "the sizes do not add up to the axis");
      return OnnxValues{unstacked(b, x, axis, true)};
    }
  }

  Shape sizes = checkedShape(b, node.expressionsOf(1));
  if (split->rank() == 0) {
    const Expr size = sizes[0];
    // The specification ignores keepdims here. onnxruntime does not, and PyTorch's unbind needs it.
    if (size == 1) return OnnxValues{unstacked(b, x, axis, keepAxis)};
    b.require(less(0, size), "the size of a piece is 0");
    const std::optional<int64_t> count = ceilDiv(extent, max(size, 1)).constant();
    if (!count) return OnnxValues{chunked(b, x, axis, max(size, 1))};
    requireFewEnough(*count, "items in the sequence");
    sizes.clear();
    for (int64_t i = 0; i < *count; ++i) sizes.push_back(min(size, extent - i * size));
  }
  return OnnxValues{Sequence{splitAxis(b, x, axis, sizes)}};
}

Value importConcatFromSequence(const OnnxNode& node, Builder& b) {
  const Sequence sequence = sequenceInput(node);
  const bool stacks = node.flag("new_axis");
  if (!sequence.stacked) {
    std::vector<Value> pieces = sequence.listed(b);
    if (pieces.empty()) refuse("the sequence is empty");
    const int axis = node.axis(pieces[0]->rank() + (stacks ? 1 : 0));
    for (Value& piece : pieces) {
      if (stacks && axis <= piece->rank()) piece = withAxis(b, piece, axis);
    }
    return b.concat(pieces, axis);
  }
  const int axis = node.axis(sequence.stacked->rank() - (stacks ? 0 : 1));
  Sequence pieces = sequence;
  const auto ragged = pieces.sizes.extract(stacks ? 0 : axis + 1);
  const Value rows = moveAxis(b, pieces.stack(b), 0, axis);
  if (stacks) return rows;
  const Value all = mergeAxes(b, rows, axis);
  if (!ragged) return all;
  const Value sizes = ragged.mapped();
  const Expr total = node.bindExtent(b.reduce(Opcode::Add, sizes, {0}), all->shape()[axis]);
  return b.gather(all, unpaddedPositions(b, sizes, rows->shape()[axis + 1], total), axis);
}

Results importSequenceMap(const OnnxNode& node, Builder& b) {
  const Expr length = sequenceInput(node).length();
  const Subgraph subgraph = node.subgraph("body");
  OnnxValues operands(node.inputCount());
  for (int i = 0; i < node.inputCount(); ++i) operands[i] = node.operand(i);
  const auto apply = [&](Expr position) {
    OnnxValues inputs = operands;
    for (OnnxValue& input : inputs) {
      const auto* sequence = std::get_if<Sequence>(&input);
      if (!sequence) continue;
      b.require(equal(sequence->length(), length), "the sequences differ in length");
      input = itemAt(b, *sequence, position);
    }
    std::vector<Value> results;
    for (const OnnxValue& result : subgraph(inputs)) {
      results.push_back(tensorOf(result, "an output of its body"));
    }
    requireLength("its body's list of outputs", results.size(), node.outputCount());
    return results;
  };
  OnnxValues mapped(node.outputCount(), Sequence{});
  if (length.isConstant()) {
    requireFewEnough(length.value(), "items in the sequence");
    for (int64_t position = 0; position < length.value(); ++position) {
      const std::vector<Value> results = apply(position);
      for (size_t i = 0; i < results.size(); ++i)
        std::get<Sequence>(mapped[i]).items.append(results[i]);
    }
    return mapped;
  }
  const auto body = [&](Expr iteration, const auto&) {
    return Builder::LoopValues{{}, apply(iteration)};
  };
  std::ranges::transform(b.loop(length, {}, body).stacked, mapped.begin(),
                         [](Value rows) { return Sequence{.stacked = rows}; });
  return mapped;
}

bool holdsSomething(const OnnxNode& node) {
  return node.hasInput(0) && !std::holds_alternative<EmptyOptional>(node.operand(0));
}

Results importIdentity(const OnnxNode& node, Builder& /*b*/) {
  if (!node.hasInput(0)) refuse("input 0 is missing");
  return OnnxValues{node.operand(0)};
}

Results importOptional(const OnnxNode& node, Builder& /*b*/) {
  return OnnxValues{node.hasInput(0) ? node.operand(0) : EmptyOptional{}};
}

Results importOptionalGetElement(const OnnxNode& node, Builder& b) {
  if (!holdsSomething(node)) refuse("the optional is empty");
  return importIdentity(node, b);
}

}  // namespace

Operators sequenceOperators() {
  using Node = const OnnxNode&;
  return {
      {"ConcatFromSequence", importConcatFromSequence},
      {"Identity", importIdentity},
      {"Optional", importOptional},
      {"OptionalGetElement", importOptionalGetElement},
      {"OptionalHasElement",
       [](Node node, Builder& b) { return b.scalar(DType::Bool, holdsSomething(node) ? 1 : 0); }},
      {"SequenceAt", importAt},
      {"SequenceConstruct",
       [](Node node, Builder&) { return OnnxValues{Sequence{node.inputs()}}; }},
      {"SequenceEmpty", [](Node, Builder&) { return OnnxValues{Sequence{}}; }},
      {"SequenceErase", importErase},
      {"SequenceInsert", importInsert},
      {"SequenceLength",
       [](Node node, Builder& b) { return b.dimension(sequenceInput(node).length()); }},
      {"SequenceMap", importSequenceMap},
      {"SplitToSequence", importSplitToSequence,
       "A list of sizes has a fixed length, unless it is all ones"},
  };
}

}  // namespace salicon::frontend
