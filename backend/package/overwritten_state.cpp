#include "backend/package/overwritten_state.h"

#include <algorithm>

#include "ir/graph/sequences.h"

namespace salicon {
namespace {

bool canFailPartWay(const Plan& plan, const EntryPlan& entry) {
  return (plan.statusWord && entry.buffers.contains(*plan.statusWord)) ||
         std::ranges::any_of(plan.stepsOf(entry), [](const Step& step) {
           return std::holds_alternative<ReadScalar>(step) ||
                  std::holds_alternative<ShapeGuard>(step);
         });
}

/// Whether `next` has the elements of `old` where they were.
bool extends(Value next, Value old) {
  while (next->as<Concat>() || next->as<Materialize>() || next->isMap(Opcode::Cast)) {
    next = next->operands[0];
  }
  const If* branch = next->as<Result>() ? next->operands[0]->as<If>() : nullptr;
  if (!branch) return next == old;
  const auto extendsInBody = [&](const Graph& body) {
    const auto& [name, value, replaces] = body.outputs()[next->as<Result>()->index];
    return replaces && next->operands[0]->operands[*replaces] == old &&
           extends(value, body.inputs()[*replaces]);
  };
  return extendsInBody(*branch->ifTrue) && extendsInBody(*branch->ifFalse);
}

void addOverwritten(const Plan& plan, const EntryPlan& entry, std::set<BufferId>& buffers) {
  const bool isStep = entry.learningRate.has_value();
  for (const auto& [name, next, replaces] : entry.graph().outputs()) {
    if (!replaces) continue;
    const Value old = entry.graph().inputs()[*replaces];
    const Input& input = *old->as<Input>();
    // Any seed is as good as another. A training step that fails keeps what it does not resize.
    if (input.seeded || elementCount(next->shape()) == 0 || extends(next, old) ||
        (isStep && next->type == old->type))
      continue;
    for (const BufferId id : entry.buffers) {
      const Buffer& buffer = plan.buffers[id];
      if (buffer.region == Region::State && buffer.name == input.name && buffer.bytes > 0) {
        buffers.insert(id);
      }
    }
  }
}

}  // namespace

std::set<BufferId> overwrittenStateOf(const Plan& plan) {
  std::set<BufferId> buffers;
  for (const EntryPlan& entry : plan.entries) {
    if (canFailPartWay(plan, entry) && !restartsSequences(entry.graph()))
      addOverwritten(plan, entry, buffers);
  }
  return buffers;
}

bool stateOnlyGrows(const Plan& plan) {
  const Graph& graph = plan.entries.front().graph();
  return std::ranges::all_of(graph.outputs(), [&](const Output& output) {
    const Value old = output.replaces ? graph.inputs()[*output.replaces] : nullptr;
    return !old || old->as<Input>()->seeded || extends(output.value, old);
  });
}

}  // namespace salicon
