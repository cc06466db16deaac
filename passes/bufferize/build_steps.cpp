#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/plan/custom_launch.h"
#include "ir/support/error.h"
#include "passes/bufferize/buffers.h"
#include "passes/bufferize/passes.h"
#include "passes/bufferize/share_storage.h"

namespace salicon {
namespace {

using Placements = std::vector<Placement>;

void addSymbol(std::vector<Expr>& symbols, Expr symbol) {
  if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
}

/// Whether each element is sure to be 0 or 1.
bool isBit(Value value) {
  if (value->dtype() == DType::Bool) return true;
  const bool keepsValues = value->isMap(Opcode::Cast) || value->as<Materialize>() ||
                           (value->as<View>() && !value->asView<Pad>());
  return keepsValues && isBit(value->operands[0]);
}

Needs needsOfKernel(const Group& group) {
  return customIn(group) ? customKernelOf(group).needs
                         : selectionOf(group.anchor).candidate().needs;
}

void addFailures(const Group& group, std::vector<Failure>& failures) {
  for (Value node : group.nodes) {
    if (const auto* check = node->as<Check>()) failures.push_back({node, check->message});
  }
  if (!customIn(group)) return;
  failures.push_back({group.anchor, "its kernel returned an error"});
  for (const std::string& each : customIn(group)->failures)
    failures.push_back({group.anchor, each});
}

/// Appends an IfStep or a LoopStep, and the steps that it governs.
void appendUnder(Plan& plan, auto head, const std::function<void()>& appendBody) {
  const size_t position = plan.steps.size();
  plan.steps.emplace_back(head);
  appendBody();
  head.steps = static_cast<int>(plan.steps.size() - position - 1);
  plan.steps[position] = head;
}

/// Appends the steps of one graph, whose inputs and outputs have their places.
class GraphSteps {
 public:
  GraphSteps(Plan& plan, EntryPlan& entry, Buffers& buffers, const FusedGraph& fused,
             const Graph& graph, const Placements& inputs, const Placements& outputs)
      : plan_(plan),
        entry_(entry),
        buffers_(buffers),
        fused_(fused),
        graph_(graph),
        partition_(fused.partitionOf(graph)),
        groups_(partition_.groups),
        sharing_(partition_.sharing),
        perSequence_(findPerSequence(graph)),
        places_(graph) {
    for (size_t i = 0; i < inputs.size(); ++i) places_[graph.inputs()[i]] = inputs[i];
    for (size_t i = 0; i < outputs.size(); ++i) places_[graph.outputs()[i].value] = outputs[i];
    updateInPlace();
    stackIntoOutputs();
  }

  void append() && {
    if (&graph_ != &entry_.graph()) require(nullptr);
    for (Group& group : groups_) {
      if (group.anchor && perSequence_[group.anchor]) requireOneCourse(group.anchor);
      if (group.anchor && group.anchor->hasBodies()) {
        appendControl(group);
      } else if (const auto* bind = group.anchor ? group.anchor->as<BindDim>() : nullptr) {
        addSymbol(entry_.symbols, bind->symbol);
        plan_.steps.emplace_back(
            ReadScalar{bind->symbol, use(group.sources[0]), group.anchor->origin(),
                       isBit(group.sources[0]) && bind->symbol.bounds().min <= 0 &&
                           bind->symbol.bounds().max >= 1});
        require(group.anchor);
      } else {
        appendLaunches(launchOf(std::move(group)));
      }
    }
  }

 private:
  /// The host takes the steps for all the sequences at once.
  void requireOneCourse(Value anchor) const {
    if (anchor->hasBodies() || anchor->as<BindDim>() || anchor->as<Custom>() ||
        buffers_.sequences().value().varies(selectionOf(anchor).candidate().needs.launches)) {
      refuse(ErrorCode::OptionMismatch,
             "--slots cannot serve this model: {} needs a loop for each sequence",
             toString(anchor->origin()));
    }
  }

  /// Drops the copy that replaces an input, where the new value is first written after the old one
  /// is last read, or over each element as it is read.
  void updateInPlace() {
    ValueMap<int> lastRead(graph_, -1);
    ValueMap<int> firstWrite(graph_, static_cast<int>(groups_.size()));
    for (int now = 0; now < std::ssize(groups_); ++now) {
      for (Value source : groups_[now].sources) lastRead[source] = now;
      for (Value result : groups_[now].results) {
        firstWrite[result] = std::min(firstWrite[result], now);
        if (const Value inPlaceAlias = sharing_.inPlaceAliases[result])
          firstWrite[inPlaceAlias] = firstWrite[result];
      }
    }
    std::set<Value> dropped;
    for (const auto& [name, copy, replaces] : graph_.outputs()) {
      if (!replaces || !copy->as<Materialize>()) continue;
      const Value next = copy->operands[0];
      const Value old = graph_.inputs()[*replaces];
      const auto overwrites = [&](const Group& group) {
        return std::ranges::count(group.results, next) != 0 && next->type == old->type &&
               readsElementwise(group, old);
      };
      if (firstWrite[next] < lastRead[old] ||
          (firstWrite[next] == lastRead[old] && !overwrites(groups_[lastRead[old]]))) {
        continue;
      }
      places_[next] = places_[copy];
      dropped.insert(copy);
    }
    std::erase_if(groups_, [&](const Group& group) {
      return !group.results.empty() && dropped.contains(group.results[0]);
    });
  }

  /// A loop writes its rows straight into the model's output that is a reshape of them.
  void stackIntoOutputs() {
    ValueMap<int> readers(graph_);
    ValueMap<int> writtenAt(graph_);
    // A carried value may be in the output's buffer until the step that last reads it.
    std::map<BufferId, int> occupiedUntil;
    for (int now = 0; now < std::ssize(groups_); ++now) {
      for (Value source : groups_[now].sources) {
        ++readers[source];
        if (source->as<Input>()) occupiedUntil[places_[source].buffer] = now;
      }
      for (Value result : groups_[now].results) writtenAt[result] = now;
    }
    std::erase_if(groups_, [&](const Group& group) {
      if (!onlyReshapes(group)) return false;
      const Value stack = group.sources[0];
      const auto* result = stack->as<Result>();
      const Placement& output = places_[group.results[0]];
      if (!result || bodiesOf(stack->operands[0]->op)[0]->outputs()[result->index].replaces ||
          readers[stack] > 1 || places_[stack].buffer >= 0 || sharing_.inPlaceAliases[stack] ||
          output.buffer < 0 || output != whole(output.buffer, group.results[0]->shape())) {
        return false;
      }
      const Buffer port = plan_.buffers[output.buffer];
      const auto occupied = occupiedUntil.find(output.buffer);
      if (port.region != Region::Output ||
          (occupied != occupiedUntil.end() && occupied->second >= writtenAt[stack])) {
        return false;
      }
      places_[stack] = buffers_.add({port.name, Region::Output, stack->type, {}, port.offset});
      return true;
    });
  }

  /// With path compression, since a chain of aliases may be as long as the model.
  Value lastAliasOf(Value value) {
    Value last = value;
    while (sharing_.inPlaceAliases[last]) last = sharing_.inPlaceAliases[last];
    while (value != last) value = std::exchange(sharing_.inPlaceAliases[value], last);
    return last;
  }

  /// The value's place, which stays its own until the next step at least.
  Placement use(Value value) {
    value = lastAliasOf(value);
    if (const auto& [concat, start] = sharing_.inPlaceConcats[value]; concat) {
      Placement place = use(concat);
      Expr& origin = place.origin[place.origin.size() - value->rank() + concat->as<Concat>()->axis];
      origin = origin + start;
      return place;
    }
    if (places_[value].buffer < 0) {
      places_[value] = value->as<Constant>()
                           ? buffers_.addWeight(value)
                           : buffers_.add({.name = value->origin().name,
                                           .type = {partition_.storageTypes[value], value->shape()},
                                           .order = partition_.layouts[value],
                                           .copies = buffers_.copiesOf(perSequence_[value])});
    }
    keep(places_[value], plan_.steps.size());
    return places_[value];
  }

  void keep(const Placement& place, size_t step) {
    plan_.buffers[place.buffer].lastStep = static_cast<int>(step);
  }

  void require(Value binder) {
    for (ShapeGuard& shapeGuard : graph_.shapeGuardsAfter(binder)) {
      plan_.steps.emplace_back(std::move(shapeGuard));
    }
  }

  /// The buffers of a kernel that is launched several times begin with the loop that does that.
  void appendLaunches(Launch launch) {
    const Needs needs = needsOfKernel(launch.group);
    if (needs.launchIndex() != 0) {
      addSymbol(entry_.symbols, needs.launchIndex());
      plan_.steps.emplace_back(
          LoopStep{.index = needs.launchIndex(), .tripCount = needs.launches, .steps = 1});
      for (const Placement& place : launch.arguments) keep(place, plan_.steps.size());
    }
    plan_.steps.emplace_back(std::move(launch));
  }

  Launch launchOf(Group group) {
    Placements arguments;
    for (Value source : group.sources) arguments.push_back(use(source));
    for (Value result : group.results) arguments.push_back(use(result));
    const auto hasCopies = [&](const Placement& it) { return plan_.buffers[it.buffer].copies > 1; };
    const bool forEach =
        isPerSequence(group, perSequence_) || std::ranges::any_of(arguments, hasCopies);
    const Needs needs = needsOfKernel(group);
    for (const WorkspaceNeeds& workspace : needs.workspaces) {
      arguments.push_back(buffers_.addWorkspace(workspace, forEach));
    }
    const size_t failures = plan_.failures.size();
    addFailures(group, plan_.failures);
    if (plan_.failures.size() > failures) arguments.push_back(buffers_.statusWord());
    return {.group = std::move(group), .arguments = std::move(arguments), .isPerSequence = forEach};
  }

  void appendControl(const Group& group) {
    const Value control = group.anchor;
    Placements inputs;
    for (Value operand : control->operands) inputs.push_back(use(operand));
    Placements outputs;
    for (const Output& output : bodiesOf(control->op)[0]->outputs()) {
      const auto index = static_cast<int>(outputs.size());
      if (output.replaces) {
        outputs.push_back(inputs[*output.replaces]);
      } else if (const Value result = resultOf(group, index)) {
        outputs.push_back(use(result));
      } else {
        outputs.push_back(
            buffers_.add({control->origin().name, Region::Arena, resultType(control, index)}));
      }
    }
    const auto appendBody = [&](const auto& head, const Graph& body) {
      appendUnder(plan_, head, [&] {
        GraphSteps(plan_, entry_, buffers_, fused_, body, inputs, outputs).append();
      });
    };
    if (const auto* branch = control->as<If>()) {
      appendBody(IfStep{branch->condition}, *branch->ifTrue);
      appendBody(IfStep{negate(branch->condition)}, *branch->ifFalse);
    } else {
      const Loop& loop = *control->as<Loop>();
      for (size_t i = 0; const Output& output : loop.body->outputs()) {
        Coordinates& origin = outputs[i++].origin;
        if (output.replaces) continue;
        Expr& row = origin[origin.size() - output.value->rank() - 1];
        row = row + loop.index;
      }
      addSymbol(entry_.symbols, loop.index);
      LoopStep repeat{.index = loop.index, .tripCount = loop.tripCount, .trade = loop.trade};
      if (loop.condition) repeat.condition = inputs[*loop.condition];
      appendBody(repeat, *loop.body);
    }
    // A later iteration reads what an earlier one did, so all that a body is handed outlasts it.
    for (const Placements& places : {inputs, outputs}) {
      for (const Placement& place : places) keep(place, plan_.steps.size() - 1);
    }
  }

  Plan& plan_;
  EntryPlan& entry_;
  Buffers& buffers_;
  const FusedGraph& fused_;
  const Graph& graph_;
  const Partition& partition_;
  std::vector<Group> groups_;
  Sharing sharing_;
  ValueMap<bool> perSequence_;
  ValueMap<Placement> places_;
};

void appendEntry(Plan& plan, EntryPlan& entry, SharedBuffers& shared) {
  const Graph& graph = entry.graph();
  Buffers buffers(plan, entry, shared);
  if (buffers.sequences()) {
    addSymbol(entry.symbols, buffers.sequences()->index);
    buffers.addSequenceTable();
  }

  Placements inputs;
  for (int64_t port = 0; Value input : graph.inputs()) {
    const Output* next = graph.replacementOf(static_cast<int>(inputs.size()));
    inputs.push_back(
        next ? buffers.addState(input, next->value)
             : buffers.add({input->as<Input>()->name, Region::Input, input->type, {}, port++}));
  }
  Placements outputs;
  for (int64_t port = 0; const auto& [name, value, replaces] : graph.outputs()) {
    outputs.push_back(replaces ? inputs[*replaces]
                               : buffers.add({name, Region::Output, value->type, {}, port++}));
  }

  const auto appendGraph = [&](const FusedGraph& fused) {
    const Graph& version = fused.graph();
    const auto reframe = [&](Placement& place, Value value) {
      const Region region = plan.buffers[place.buffer].region;
      if (region == Region::Input || region == Region::Output) place.frame = value->shape();
    };
    for (size_t i = 0; i < inputs.size(); ++i) reframe(inputs[i], version.inputs()[i]);
    for (size_t i = 0; i < outputs.size(); ++i) reframe(outputs[i], version.outputs()[i].value);
    GraphSteps(plan, entry, buffers, fused, version, inputs, outputs).append();
  };
  if (entry.variants.empty()) return appendGraph(*entry.fused);
  Expr otherwise = always();
  for (const VariantPlan& variant : entry.variants) {
    Expr guard = always();
    for (const auto& [dimension, value] : variant.values)
      guard = both(guard, equal(dimension, value));
    appendUnder(plan, IfStep{both(otherwise, guard)}, [&] { appendGraph(*variant.fused); });
    otherwise = both(otherwise, negate(guard));
  }
  appendUnder(plan, IfStep{otherwise}, [&] { appendGraph(*entry.fused); });
}

}  // namespace

void buildSteps(Plan& plan) {
  SharedBuffers shared;
  for (EntryPlan& entry : plan.entries) {
    entry.symbols = entry.graph().dimensions();
    entry.buffers.clear();
    entry.firstStep = static_cast<int>(plan.steps.size());
    appendEntry(plan, entry, shared);
    entry.endStep = static_cast<int>(plan.steps.size());
    for (const Expr symbol : entry.symbols) addSymbol(plan.symbols, symbol);
  }
  // Runs of different entries may share a wait, so nothing else may ever be where the word is.
  if (plan.statusWord) {
    plan.buffers[*plan.statusWord].firstStep = 0;
    plan.buffers[*plan.statusWord].lastStep = static_cast<int>(plan.steps.size());
  }
}

}  // namespace salicon
