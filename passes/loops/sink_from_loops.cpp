// A backward loop adds a matmul to each weight's gradient in every iteration. Its next iteration
// needs none of those, so it can stack their small operands instead, and leave one long matmul to
// follow it.
#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "ir/graph/rewrite.h"
#include "passes/loops/iterations.h"
#include "passes/loops/passes.h"
#include "passes/loops/separable.h"
#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

using Values = std::vector<Value>;

/// Whether the value is matmuls, added up and transposed, that nothing else reads.
bool isSumOfMatmuls(Value node, const Uses& uses) {
  const auto isOwnTerm = [&](Value term) {
    return uses.hasOneUser(term) && isSumOfMatmuls(term, uses);
  };
  return node->as<Contract>() || ((node->isMap(Opcode::Add) || node->asView<Permute>()) &&
                                  std::ranges::all_of(node->operands, isOwnTerm));
}

/// Whether its readers share out one of its axes.
bool isReadInPieces(Value node, int axis, const Uses& uses) {
  Expr read = 0;
  for (Value user : uses.users(node)) {
    const auto* slice = user->asView<Slice>();
    if (!slice || slice->axis != axis) return false;
    read = read + slice->count;
  }
  return !uses.isOutput(node) && lessEqual(read, node->shape()[axis]) == always();
}

Value computePiece(Builder& b, Value node, Slice slice) {
  const std::optional<OperandAxes> axes = separate(node, slice.axis);
  if (!axes) return b.view(node, slice);
  Shape shape = resultShape(slice, node->shape());
  Values operands = node->operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::optional<int> axis = (*axes)[i];
    if (!axis) continue;
    slice.axis = *axis;
    operands[i] =
        node->as<Contract>() ? b.view(operands[i], slice) : computePiece(b, operands[i], slice);
  }
  return b.graph().append(node->op, operands, {node->dtype(), std::move(shape)}, node->attributes);
}

/// The gradient by `concat(x, h)` is one matmul, of which the next iteration needs only `h`'s
/// piece.
Graph splitSlicedMatmuls(const Graph& body) {
  const Uses uses(body);
  return rewrite(body, [&](Builder& b, Value node, const Values& operands) -> Value {
    const auto* slice = node->asView<Slice>();
    const bool splits = slice && isReadInPieces(node->operands[0], slice->axis, uses) &&
                        isSumOfMatmuls(node->operands[0], uses);
    return splits ? computePiece(b, operands[0], *slice) : nullptr;
  });
}

/// What each iteration adds to a carried value that is only ever added to, or else null.
Value termOf(const Graph& body, const Output& output, const Uses& uses) {
  if (!output.replaces || !output.value->isMap(Opcode::Add) || !isFloat(output.value->dtype())) {
    return nullptr;
  }
  const Value sum = body.inputs()[*output.replaces];
  const Values& operands = output.value->operands;
  const bool isPrivate = uses.hasOneUser(sum) && uses.users(output.value).empty() &&
                         std::ranges::count(body.outputs(), output.value, &Output::value) == 1;
  if (!isPrivate || std::ranges::count(operands, sum) != 1) return nullptr;
  return operands[operands[0] == sum ? 1 : 0];
}

/// The loop with its iterations numbered as the rows that it reads are. Work on those rows is then
/// the same nodes here as before the forward loop, and is done once.
std::optional<Loop> withIterationsReversed(const Loop& loop) {
  Loop reversed = loop;
  reversed.body = std::make_shared<Graph>(substitute(*loop.body, [&](Expr symbol) {
    return symbol == loop.index ? loop.tripCount - 1 - symbol : symbol;
  }));
  const auto ascendingRows = [](const Loop& each) {
    const ValueMap<Varies> varies = classify(each);
    return std::ranges::count_if(each.body->nodes(),
                                 [&](Value node) { return rowStep(node, each, varies) > 0; });
  };
  return ascendingRows(reversed) > ascendingRows(loop) ? std::optional(reversed) : std::nullopt;
}

/// What it takes to compute one of a loop's results after the loop.
struct Tail {
  /// The positions of the nodes that the loop must stack for it.
  std::set<int> stacked;
  bool hasProduct = false;
  bool isAffordable = true;
};

/// Decides which results of a loop are computed after it.
class Tails {
 public:
  explicit Tails(const Loop& loop)
      : loop_(loop),
        varies_(classify(loop)),
        isRecurrent_(*loop.body),
        room_(bytesForAnIteration(loop)) {
    const Graph& body = *loop.body;
    const Uses uses(body);
    for (const Output& output : body.outputs()) {
      terms.push_back(termOf(body, output, uses));
      if (output.replaces && !terms.back()) isRecurrent_[output.value] = true;
    }
    for (Value node : body.nodes() | std::views::reverse) {
      if (!isRecurrent_[node]) continue;
      for (Value operand : node->operands) isRecurrent_[operand] = true;
    }
    // Other results follow a sum of matmuls out, since they mostly need the same operands.
    choose([&](size_t i, const Tail& tail) { return terms[i] && tail.hasProduct; });
    if (sunk.empty()) return;
    choose([&](size_t i, const Tail& tail) {
      return tail.hasProduct || (terms[i] && std::ranges::includes(stacked, tail.stacked));
    });
  }

  /// By output: what an iteration adds to it, if it is a sum.
  Values terms;
  /// The positions of the chosen outputs, and of the nodes that they need stacked.
  std::set<size_t> sunk;
  std::set<int> stacked;

 private:
  void choose(const std::function<bool(size_t output, const Tail&)>& isWorthwhile) {
    for (size_t i = 0; i < terms.size(); ++i) {
      const Output& output = loop_.body->outputs()[i];
      if (output.replaces && !terms[i]) continue;
      Tail tail;
      std::set<std::pair<Value, bool>> seen;
      trace(terms[i] ? terms[i] : output.value, terms[i] != nullptr, tail, seen);
      if (!tail.isAffordable || !isWorthwhile(i, tail)) continue;
      sunk.insert(i);
      stacked.insert(tail.stacked.begin(), tail.stacked.end());
    }
  }

  void trace(Value node, bool isSummed, Tail& tail, std::set<std::pair<Value, bool>>& seen) const {
    if (varies_[node] == Varies::Never || rowStep(node, loop_, varies_) != 0 ||
        !seen.emplace(node, isSummed).second) {
      return;
    }
    const bool isCheap =
        node->as<View>() || (varies_[node] == Varies::ByIndex && !node->as<Contract>());
    const bool leaves = canStack(node, loop_) && (isCheap || !isRecurrent_[node]);
    const bool isNeverHeld =
        node->as<View>() || (isSummed && (commutesWithSums(node) || node->as<Contract>()));
    if (!(leaves && isNeverHeld) && maxBytes(node->type) > room_) tail.isAffordable = false;
    if (!leaves) {
      tail.stacked.insert(node->id);
      if (!hasOneShape(node, loop_)) tail.isAffordable = false;
      return;
    }
    tail.hasProduct |= node->as<Contract>() != nullptr;
    for (Value operand : node->operands) {
      trace(operand, isSummed && commutesWithSums(node), tail, seen);
    }
  }

  const Loop& loop_;
  ValueMap<Varies> varies_;
  /// Whether the next iteration waits for it.
  ValueMap<bool> isRecurrent_;
  int64_t room_;
};

/// The position of the output that stacks the value, which is added if there is none.
int stackedOutput(Graph& body, Value value) {
  const auto stacks = [&](const Output& output) {
    return !output.replaces && output.value == value;
  };
  if (std::ranges::none_of(body.outputs(), stacks)) body.addOutput("", value);
  return static_cast<int>(std::ranges::find_if(body.outputs(), stacks) - body.outputs().begin());
}

/// The loop with more stacked outputs. What then stands for its results goes in `results`.
Value sink(Builder& b, Value node, const Values& operands, std::map<int, Value>& results) {
  Loop loop = *node->as<Loop>();
  Graph body = splitSlicedMatmuls(*loop.body);
  loop.body = std::make_shared<Graph>(copyOf(body));
  const std::optional<Loop> reversed = withIterationsReversed(loop);
  const Loop inOrder = reversed.value_or(loop);
  const Tails tails(inOrder);
  if (tails.sunk.empty()) return nullptr;

  std::map<int, int> outputs;
  for (const int id : tails.stacked) outputs[id] = stackedOutput(body, body.nodes()[id]);
  loop.body = std::make_shared<Graph>(std::move(body));
  const Value control = b.graph().append(loop, operands, node->type, node->attributes);

  const auto reorder = [&](Value all) {
    return reversed ? b.slice(all, 0, loop.tripCount - 1, loop.tripCount, -1) : all;
  };
  AllIterations after(b, inOrder, operands);
  for (const auto& [id, output] : outputs) {
    const Value stacked = inOrder.body->nodes()[id];
    b.setAttributes(stacked->attributes);
    after.know(stacked,
               reorder(b.graph().append(Result{output}, {control}, resultType(control, output),
                                        stacked->attributes)));
  }
  for (const size_t i : tails.sunk) {
    const auto& [name, value, replaces] = inOrder.body->outputs()[i];
    Value result = replaces ? after.sum(tails.terms[i]) : reorder(after.stack(value));
    if (replaces && uniformValue(operands[*replaces]) != 0) {
      result = b.add(operands[*replaces], result);
    }
    results[static_cast<int>(i)] = result;
  }
  return control;
}

}  // namespace

/// Where a Loop adds up matmuls, has it stack their operands, and does each sum as one matmul
/// afterwards. Its other matmuls that no later iteration waits for follow it too.
Graph sinkFromLoops(const Graph& graph) {
  std::map<Value, std::map<int, Value>> results;
  return rewrite(graph, [&](Builder& b, Value node, const Values& operands) -> Value {
    if (const auto* result = node->as<Result>()) return results[node->operands[0]][result->index];
    const auto* loop = node->as<Loop>();
    return loop && !loop->trade && isCounted(*loop) ? sink(b, node, operands, results[node])
                                                    : nullptr;
  });
}

}  // namespace salicon
