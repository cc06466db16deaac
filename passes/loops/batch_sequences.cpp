// Makes the graph of one sequence that of all the sequences of a run (see ir/graph/sequences.h).
//
// Layers with weights become one batch, so that the sequences share one reading of the weights.
// What involves a cache stays as it was written, and so gives each sequence what it would give it
// alone.
#include <algorithm>
#include <ranges>

#include "ir/graph/axes.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/sequences.h"
#include "ir/graph/weights.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "passes/loops/first_axis.h"
#include "passes/loops/passes.h"

namespace salicon {
namespace {

enum class Form : uint8_t {
  /// The same for all sequences.
  Shared,
  /// With a first axis along the sequences.
  Batched,
  PerSequence,
};

Axes afterBatch(const Axes& axes) { return prefixed(0, shifted(axes)); }

/// The same work on operands with one more axis in front, if there is a rule for that.
std::optional<CompositeKind> batchedKind(CompositeKind kind) {
  if (auto* norm = std::get_if<Normalization>(&kind)) {
    norm->axes = shifted(norm->axes);
  } else if (auto* softmax = std::get_if<Softmax>(&kind)) {
    ++softmax->axis;
  } else if (auto* sort = std::get_if<Sort>(&kind)) {
    ++sort->axis;
  } else if (!std::holds_alternative<Gelu>(kind)) {
    return std::nullopt;
  }
  return kind;
}

/// A port's own first axis of 1 is the one that the sequences take.
Shape portShape(const Shape& own, Expr count) {
  const bool hasBatch = !own.empty() && own[0] == 1;
  return prefixed(count, Shape(own.begin() + (hasBatch ? 1 : 0), own.end()));
}

class Batching {
 public:
  Batching(const Graph& graph, Sequences sequences)
      : graph_(graph),
        sequences_(std::move(sequences)),
        forms_(graph),
        batched_(graph),
        own_(graph) {
    chooseForms();
  }

  Graph build() && {
    for (Value node : graph_.nodes()) {
      b_.setAttributes(node->attributes);
      if (forms_[node] == Form::Batched) {
        batched_[node] = batch(node);
        continue;
      }
      std::vector<Value> operands = node->operands;
      for (Value& operand : operands) operand = own(operand);
      own_[node] = b_.copy(node, std::move(operands));
    }
    for (const auto& [name, value, replaces] : graph_.outputs()) {
      b_.setAttributes(value->attributes);
      const Shape shape = portShape(value->shape(), sequences_.count);
      if (!replaces && sequences_.varies(shape)) {
        refuseSlots(fmt::format("the shape of output '{}' depends on a sequence's length", name));
      }
      result_.addOutput(name, replaces ? own(value) : b_.reshape(batched(value), shape), replaces);
    }
    copyShapeGuards(graph_, result_);
    return withoutRedundantNodes(result_);
  }

 private:
  [[noreturn]] static void refuseSlots(const std::string& reason) {
    throw Error(ErrorCode::OptionMismatch, "--slots cannot serve this model: {}", reason)
        .withAdvice("compile it without, and create a context for each sequence");
  }

  bool canBatch(Value node) const {
    const auto hasOwnShape = [&](Value it) { return sequences_.varies(it->shape()); };
    if (sequences_.varies(symbolsOf(node)) || std::ranges::any_of(node->operands, hasOwnShape))
      return false;
    if (const auto* composite = node->as<Composite>())
      return batchedKind(composite->kind).has_value();
    if (const auto* gather = node->as<Gather>()) {
      return forms_[node->operands[1]] == Form::Shared ||
             (forms_[node->operands[0]] == Form::Shared && gather->axis == 0);
    }
    return node->as<Map>() || node->as<Check>() || node->as<View>() || node->as<Contract>() ||
           node->as<Reduce>() || node->as<Scan>() || node->as<Concat>();
  }

  static bool isLayer(Value node) {
    return node->as<Contract>() && std::ranges::any_of(node->operands, isFromWeights);
  }

  void chooseForms() {
    for (Value input : graph_.inputs()) {
      if (input->as<Input>()->seeded) refuseSlots("it draws random numbers");
      forms_[input] = Form::PerSequence;
    }
    for (Value input : graph_.givenInputs())
      forms_[input] = input->as<Input>()->slots > 0 ? Form::Shared : Form::Batched;
    const auto has = [&](Value node, Form form) {
      return std::ranges::any_of(node->operands, [&](Value in) { return forms_[in] == form; });
    };
    for (Value node : graph_.nodes()) {
      if (node->as<Input>()) continue;
      const bool varies = has(node, Form::Batched) || has(node, Form::PerSequence) ||
                          sequences_.varies(symbolsOf(node));
      forms_[node] = varies ? Form::PerSequence : Form::Shared;
      if (varies && (node->hasBodies() || node->as<BindDim>())) {
        refuseSlots(toString(node->origin()) + " takes its course or a size from a sequence");
      }
    }
    const ValueMap<bool> feedsBatch = findFeeders();
    for (Value node : graph_.nodes()) {
      if (forms_[node] != Form::PerSequence || !canBatch(node)) continue;
      const bool joins = feedsBatch[node] && has(node, Form::Batched);
      if (isLayer(node) || joins || !has(node, Form::PerSequence)) forms_[node] = Form::Batched;
    }
  }

  /// The values that reach a layer or an output through nothing that must be per sequence.
  ValueMap<bool> findFeeders() const {
    ValueMap<bool> feeds(graph_);
    for (const Output& output : graph_.outputs()) {
      if (!output.replaces) feeds[output.value] = true;
    }
    for (Value node : graph_.nodes() | std::views::reverse) {
      if ((!feeds[node] && !isLayer(node)) || !canBatch(node)) continue;
      for (Value operand : node->operands) feeds[operand] = true;
    }
    return feeds;
  }

  Value own(Value value) {
    if (!own_[value]) own_[value] = rowOf(b_, batched_[value], 0, sequences_.index);
    return own_[value];
  }

  Value batched(Value value) {
    if (batched_[value]) return batched_[value];
    const Shape shape = prefixed(sequences_.count, value->shape());
    if (forms_[value] == Form::Shared) return batched_[value] = b_.broadcast(own_[value], shape);
    return batched_[value] = result_.append(Stack{sequences_.index}, {own_[value]},
                                            {value->dtype(), shape}, value->attributes);
  }

  Value batch(Value node) {
    const TensorType type{node->dtype(), prefixed(sequences_.count, node->shape())};
    if (node->as<Input>()) {
      const TensorType port{type.dtype, portShape(node->shape(), sequences_.count)};
      return b_.reshape(result_.append(node->op, {}, port, node->attributes), type.shape);
    }
    const auto isShared = [&](int i) { return forms_[node->operands[i]] == Form::Shared; };
    const bool takesShared = node->as<Contract>() || node->as<Gather>();
    std::vector<Value> operands = node->operands;
    for (int i = 0; Value & operand : operands)
      operand = takesShared && isShared(i++) ? own(operand) : batched(operand);
    if (const auto* composite = node->as<Composite>())
      return b_.composite(batchedKind(composite->kind).value(), std::move(operands));

    Op op = node->op;
    std::visit(Overloaded{[&](View& view) { view.step = stackedStep(view.step, sequences_.count); },
                          [&](Contract& it) {
                            it.lhs = isShared(0) ? shifted(it.lhs) : afterBatch(it.lhs);
                            it.rhs = isShared(1) ? shifted(it.rhs) : afterBatch(it.rhs);
                          },
                          [&](Gather& it) { it.axis += isShared(0) ? 0 : 1; },
                          [](Reduce& it) { it.axes = shifted(it.axes); },
                          [](Scan& it) { ++it.axis; }, [](Concat& it) { ++it.axis; }, [](auto&) {}},
               op);
    return result_.append(std::move(op), std::move(operands), type, node->attributes);
  }

  const Graph& graph_;
  Sequences sequences_;
  Graph result_;
  Builder b_{result_};
  ValueMap<Form> forms_;
  /// A value's twin with the first axis, and without.
  ValueMap<Value> batched_;
  ValueMap<Value> own_;
};

}  // namespace

Graph batchSequences(const Graph& graph) {
  const std::optional<Sequences> sequences = Sequences::of(graph);
  return sequences ? Batching(graph, *sequences).build() : copyOf(graph);
}

}  // namespace salicon
