// Gradients through Loop. A second loop takes the iterations in reverse, and computes each again
// from what the first one stacked. It carries the gradients by the carried values and the sums of
// those by what every iteration reads, and it stacks those by the rows that one iteration reads.
#include <algorithm>
#include <ranges>

#include "ir/graph/axes.h"
#include "ir/graph/rewrite.h"
#include "passes/autodiff/rules.h"
#include "passes/autodiff/sweep.h"
#include "passes/loops/iterations.h"
#include "passes/patterns/pattern.h"

namespace salicon::gradients {
namespace {

using Values = Sweep::Values;

/// A matmul is kept if it is no larger than this many times the loop's state, as an LSTM's gates
/// are. A larger one is computed again.
constexpr int64_t kMostStatesKept = 4;

/// The inputs of a Loop's body that the seeded outputs depend on, in this iteration or an earlier
/// one.
std::vector<bool> reachedInputs(const Graph& body, const Values& seeds) {
  ValueMap<bool> reached(body);
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i]) reached[body.outputs()[i].value] = true;
  }
  for (bool grew = true; grew;) {
    for (Value node : body.nodes() | std::views::reverse) {
      if (!reached[node]) continue;
      for (Value operand : node->operands) reached[operand] = true;
      for (Expr symbol : symbolsOf(node)) {
        if (const Value binder = body.binderOf(symbol)) reached[binder] = true;
      }
    }
    grew = false;
    for (const auto& [name, value, replaces] : body.outputs()) {
      if (replaces && reached[body.inputs()[*replaces]] && !reached[value])
        reached[value] = grew = true;
    }
  }
  std::vector<bool> inputs;
  for (Value input : body.inputs()) inputs.push_back(reached[input]);
  return inputs;
}

/// The position of the output in which keepCarriedValues stacks this input.
int keptOutput(const Graph& body, size_t input) {
  const auto isKept = [&](const Output& output) {
    return !output.replaces && output.value == body.inputs()[input];
  };
  return static_cast<int>(std::ranges::find_if(body.outputs(), isKept) - body.outputs().begin());
}

/// Each matmul, after the terms that are added to it.
Values resultsOfLayers(const Loop& loop) {
  const Uses uses(*loop.body);
  const ValueMap<Varies> varies = classify(loop);
  Values results;
  for (Value node : loop.body->nodes()) {
    if (!node->as<Contract>() && !node->asComposite<Convolution>()) continue;
    while (uses.hasOneUser(node) && uses.users(node)[0]->isMap(Opcode::Add)) {
      node = uses.users(node)[0];
    }
    const bool isNew = std::ranges::count(results, node) == 0;
    if (isNew && varies[node] != Varies::Never && hasOneShape(node, loop)) results.push_back(node);
  }
  return results;
}

Graph stackingForGradients(const Loop& loop) {
  const Graph& body = *loop.body;
  Graph result = copyOf(body);
  for (const Output& output : body.outputs()) {
    if (output.replaces) result.addOutput("", result.inputs()[*output.replaces]);
  }
  for (Value layer : resultsOfLayers(loop)) result.addOutput("", result.nodes()[layer->id]);
  return result;
}

/// The nodes that take one row, in each iteration another, of what the loop is handed.
Values rowsReadBy(const Loop& loop) {
  const ValueMap<Varies> varies = classify(loop);
  Values rows;
  std::ranges::copy_if(loop.body->nodes(), std::back_inserter(rows), [&](Value node) {
    return isFloat(node->dtype()) && rowStep(node, loop, varies) != 0;
  });
  return rows;
}

/// From the loop's operands to those rows of all iterations.
Graph stackingRows(const Loop& loop, const Values& rows) {
  Graph graph;
  Builder b(graph);
  Values inputs;
  for (Value input : loop.body->inputs()) inputs.push_back(b.copy(input, {}));
  AllIterations outside(b, loop, inputs);
  for (Value row : rows) graph.addOutput("", outside.build(row));
  return graph;
}

/// The body with further inputs in the place of some nodes.
Graph withInputsFor(const Graph& body, const Values& nodes) {
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(body);
  for (Value input : body.inputs()) twins[input] = b.copy(input, {});
  for (Value node : nodes) twins[node] = b.input("row", node->type);
  for (Value node : body.nodes()) {
    if (twins[node]) continue;
    twins[node] = b.copy(node, twinsOf(node->operands, twins));
  }
  copyOutputs(body, twins, result);
  copyShapeGuards(body, result);
  return result;
}

/// Builds again all that was built from the keys, from their values.
void substituteValues(Builder& b, std::map<Value, Value> twins, Builder::LoopValues& results) {
  const auto replace = [&](Values& values) {
    for (Value& value : values) value = twins.contains(value) ? twins[value] : value;
  };
  for (Value node : Values(b.graph().nodes())) {
    if (twins.contains(node) || node->as<BindDim>()) continue;
    Values operands = node->operands;
    replace(operands);
    if (operands != node->operands) twins[node] = b.copy(node, std::move(operands));
  }
  replace(results.carried);
  replace(results.stacked);
}

/// The loop that takes a Loop's iterations in reverse.
class ReverseLoop {
 public:
  /// `rows` are nodes of the body, and `allRows` their values in all iterations. `varying` is by
  /// operand.
  ReverseLoop(Builder& b, Value node, const Values& seeds, const Values& rows, Values allRows,
              std::vector<bool> varying)
      : b_(b),
        node_(node),
        loop_(*node->as<Loop>()),
        body_(withInputsFor(*loop_.body, rows)),
        seeds_(seeds),
        allRows_(std::move(allRows)),
        varying_(std::move(varying)),
        reached_(reachedInputs(body_, seeds)) {
    for (size_t i = 0; i < varying_.size(); ++i) {
      const bool isCarried = outputOf(i).has_value();
      varying_[i] = isFloat(node->operands[i]->dtype()) && (isCarried || varying_[i]) &&
                    (reached_[i] || lastGradient(i));
      if (isCarried && reached_[i]) stateBytes_ += maxBytes(node->operands[i]->type);
    }
    varying_.resize(body_.inputs().size(), true);
  }

  /// The gradients by the operands, and by the rows, which may have
  /// another shape. Null is zeros.
  Values run() {
    Values initial;
    for (size_t i = 0; i < node_->operands.size(); ++i) {
      if (!varying_[i]) continue;
      initial.push_back(lastGradient(i) ? lastGradient(i) : zeros(b_, node_->operands[i]->type));
    }
    for (int i = 0; i < std::ssize(body_.outputs()); ++i) {
      results_.push_back(
          b_.graph().append(Result{i}, {node_}, resultType(node_, i), node_->attributes));
    }

    // For each gradient that is not zeros, its place among the carried and then stacked results.
    std::vector<std::optional<size_t>> places;
    auto [results, stacked] =
        b_.loop(loop_.tripCount, initial, [&](Expr index, const Values& carried) {
          return iterate(max(loop_.tripCount - 1 - index, 0), carried, places);
        });
    for (Value all : stacked) results.push_back(reverse(b_, all, 0));
    Values gradients;
    for (const auto& place : places) gradients.push_back(place ? results[*place] : nullptr);
    return gradients;
  }

 private:
  /// The position of the output that replaces an input.
  std::optional<size_t> outputOf(size_t input) const {
    const Output* next = body_.replacementOf(static_cast<int>(input));
    return next ? std::optional<size_t>(next - body_.outputs().data()) : std::nullopt;
  }

  Value lastGradient(size_t input) const {
    const std::optional<size_t> output = outputOf(input);
    return output ? seeds_[*output] : nullptr;
  }

  Values inputsOf(Expr iteration) {
    Values inputs = node_->operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!outputOf(i)) continue;
      // The gradients do not depend on a value that is not reached, so zeros can stand for it.
      inputs[i] = reached_[i] ? rowOf(b_, results_[keptOutput(body_, i)], 0, iteration)
                              : zeros(b_, inputs[i]->type);
    }
    for (Value all : allRows_) inputs.push_back(rowOf(b_, all, 0, iteration));
    return inputs;
  }

  Values seedsOf(Expr iteration, const Values& carried) {
    Values seeds(seeds_.size());
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (seeds_[i] && !body_.outputs()[i].replaces) seeds[i] = rowOf(b_, seeds_[i], 0, iteration);
    }
    for (size_t i = 0, slot = 0; i < node_->operands.size(); ++i) {
      if (!varying_[i]) continue;
      if (const std::optional<size_t> output = outputOf(i)) seeds[*output] = carried[slot];
      ++slot;
    }
    return seeds;
  }

  /// For the values of an iteration that need not be computed again, the rows that hold them.
  std::map<Value, Value> keptValues(Expr iteration, const Values& outputs) {
    std::map<Value, Value> kept;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value, replaces] = body_.outputs()[i];
      if (replaces || value->operands.empty() || value->foldable || value->as<View>() ||
          maxBytes(value->type) / kMostStatesKept > stateBytes_) {
        continue;
      }
      kept[outputs[i]] = rowOf(b_, results_[i], 0, iteration);
    }
    return kept;
  }

  Builder::LoopValues iterate(Expr iteration, const Values& carried,
                              std::vector<std::optional<size_t>>& places) {
    const Graph thisIteration =
        substitute(body_, [&](Expr symbol) { return symbol == loop_.index ? iteration : symbol; });
    Sweep sweep(b_, thisIteration, inputsOf(iteration), varying_);
    sweep.run(seedsOf(iteration, carried));

    Builder::LoopValues next;
    const auto carry = [&](Value gradient, bool isSum) {
      const Value before = carried[next.carried.size()];
      places.push_back(gradient || !isSum ? std::optional(next.carried.size()) : std::nullopt);
      next.carried.push_back(isSum      ? accumulate(b_, before, gradient)
                             : gradient ? gradient
                                        : zeros(b_, before->type));
    };
    for (size_t i = 0; i < node_->operands.size(); ++i) {
      varying_[i] ? carry(sweep.takeInput(i), !outputOf(i)) : places.push_back(std::nullopt);
    }
    for (size_t i = node_->operands.size(); i < varying_.size(); ++i) {
      const Value gradient = sweep.takeInput(i);
      const size_t place = carried.size() + next.stacked.size();
      places.push_back(gradient ? std::optional(place) : std::nullopt);
      // Without the row's axis of 1, it is the value that a weight's gradient wants stacked too.
      if (gradient)
        next.stacked.push_back(gradient->asView<Reshape>() ? gradient->operands[0] : gradient);
    }
    substituteValues(b_, keptValues(iteration, sweep.outputs()), next);
    return next;
  }

  Builder& b_;
  Value node_;
  const Loop& loop_;
  /// It has the rows as further inputs.
  Graph body_;
  const Values& seeds_;
  Values allRows_;
  /// These two are by input of `body_`.
  std::vector<bool> varying_;
  std::vector<bool> reached_;
  int64_t stateBytes_ = 0;
  /// Of the forward loop.
  Values results_;
};

}  // namespace

Graph keepCarriedValues(const Graph& graph) {
  return copyOf(graph, [](Value, Op& op, Attributes&) {
    op = withBodies(op, keepCarriedValues);
    if (auto* loop = std::get_if<Loop>(&op)) {
      loop->body = std::make_shared<Graph>(stackingForGradients(*loop));
    }
  });
}

void Sweep::throughLoop(Value node, const Values& seeds) {
  const Loop& loop = *node->as<Loop>();
  if (loop.condition) refuseGradient(node, "where it can end early");
  std::vector<bool> varying;
  varying.reserve(node->operands.size());
  for (Value operand : node->operands) varying.push_back(varying_.contains(operand));

  const Values everyRow = rowsReadBy(loop);
  Sweep toRows(b_, stackingRows(loop, everyRow), node->operands, varying);
  const auto rowVaries = [&](size_t i) { return toRows.varying_.contains(toRows.outputs()[i]); };
  Values rows;
  Values allRows;
  for (size_t i = 0; i < everyRow.size(); ++i) {
    if (!rowVaries(i)) continue;
    rows.push_back(everyRow[i]);
    allRows.push_back(toRows.outputs()[i]);
  }

  const Values gradients = ReverseLoop(b_, node, seeds, rows, allRows, varying).run();
  Values ofRows(everyRow.size());
  for (size_t i = 0, next = varying.size(); i < ofRows.size(); ++i) {
    const Value all = rowVaries(i) ? gradients[next++] : nullptr;
    if (all) ofRows[i] = b_.reshape(all, toRows.outputs()[i]->shape());
  }
  toRows.run(ofRows);
  for (size_t i = 0; i < varying.size(); ++i) {
    if (!varying[i]) continue;
    add(node->operands[i], gradients[i]);
    add(node->operands[i], toRows.takeInput(i));
  }
}

}  // namespace salicon::gradients
