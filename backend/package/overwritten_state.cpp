#include "backend/package/overwritten_state.h"

#include <algorithm>

namespace salicon {
namespace {

bool canFailPartWay(const Plan& plan) {
  return plan.statusWord || std::ranges::any_of(plan.steps, [](const Step& step) {
           return std::holds_alternative<ReadScalar>(step) ||
                  std::holds_alternative<ShapeGuard>(step);
         });
}

/// Whether `next` has the elements of `old` where they were.
bool extends(Value next, Value old) {
  while (next->as<Concat>() || next->as<Materialize>() || next->isMap(Opcode::Cast)) {
    next = next->operands[0];
  }
  return next == old;
}

}  // namespace

std::vector<BufferId> overwrittenStateOf(const Plan& plan) {
  std::vector<BufferId> buffers;
  if (!canFailPartWay(plan)) return buffers;
  const bool isStep =
      std::ranges::any_of(plan.checks, [](Value node) { return node->as<Check>()->guardsStep; });
  for (const auto& [name, next, replaces] : plan.graph.outputs()) {
    if (!replaces) continue;
    const Value old = plan.graph.inputs()[*replaces];
    const Input& input = *old->as<Input>();
    // Any seed is as good as another. A training step that fails keeps what it does not resize.
    if (input.seeded || extends(next, old) || (isStep && next->type == old->type)) continue;
    for (BufferId id = 0; const Buffer& buffer : plan.buffers) {
      if (buffer.region == Region::State && buffer.name == input.name && buffer.bytes > 0) {
        buffers.push_back(id);
      }
      ++id;
    }
  }
  return buffers;
}

}  // namespace salicon
