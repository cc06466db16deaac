#include <algorithm>

#include "passes/bufferize/passes.h"
#include "passes/bufferize/usage.h"

namespace salicon {
namespace {

/// The widest gap in the arena during the step, or else room at its top.
Buffer findWorkspace(const Plan& plan, int step, const ExternalCall& call) {
  std::vector<const Buffer*> alive;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region == Region::Arena && buffer.firstStep <= step && step <= buffer.lastStep) {
      alive.push_back(&buffer);
    }
  }
  std::ranges::sort(alive, {}, &Buffer::offset);
  Buffer widest{
      .name = call.library + " workspace", .order = {0}, .firstStep = step, .lastStep = step};
  int64_t start = 0;
  const auto consider = [&](int64_t end) {
    if (end - start <= widest.bytes) return;
    widest.offset = start;
    widest.bytes = end - start;
  };
  for (const Buffer* buffer : alive) {
    consider(buffer->offset);
    start = std::max(start, buffer->offset + footprint(*buffer));
  }
  consider(plan.arenaBytes);
  if (widest.bytes < call.leastWorkspaceBytes) consider(start + call.leastWorkspaceBytes);
  widest.type = {DType::U8, {widest.bytes}};
  return widest;
}

Buffer weightFor(const ExternalCall& call, const ExternalTensor& tensor) {
  const Value constant = tensor.weight->nodes().front();
  const Tensor& contents = constant->as<Constant>()->tensor;
  return {.name = call.library + " " + tensor.role,
          .region = Region::Weights,
          .type = contents.type(),
          .order = {0},
          .bytes = contents.bytes(),
          .contents = contents,
          .constant = constant};
}

/// Returns the bytes that it has added to the plan, which are none if it would exceed `spareBytes`.
int64_t addCall(Plan& plan, EntryPlan& entry, int step, ExternalCall call, int64_t spareBytes) {
  Buffer workspace = findWorkspace(plan, step, call);
  const int64_t arenaBytes = std::max(plan.arenaBytes, workspace.offset + workspace.bytes);
  int64_t growth = arenaBytes - plan.arenaBytes;
  for (const ExternalTensor& tensor : call.tensors) {
    if (tensor.buffer < 0) growth += footprint(weightFor(call, tensor));
  }
  if (growth > spareBytes) return 0;

  const auto add = [&](Buffer buffer) {
    plan.buffers.push_back(std::move(buffer));
    return *entry.buffers.insert(static_cast<BufferId>(plan.buffers.size()) - 1).first;
  };
  plan.arenaBytes = arenaBytes;
  call.workspace = add(std::move(workspace));
  for (ExternalTensor& tensor : call.tensors) {
    if (tensor.buffer >= 0) continue;
    Buffer weight = weightFor(call, tensor);
    weight.offset = plan.weightsBytes;
    plan.weightsBytes += footprint(weight);
    tensor.buffer = add(std::move(weight));
  }
  std::get<Launch>(plan.steps[step]).external = std::move(call);
  return growth;
}

}  // namespace

void planExternalCalls(Plan& plan, const TargetHooks& hooks, int64_t spareBytes) {
  for (EntryPlan& entry : plan.entries) {
    for (int step = entry.firstStep; step < entry.endStep; ++step) {
      const auto* launch = std::get_if<Launch>(&plan.steps[step]);
      if (!launch || launch->isPerSequence) continue;
      std::optional<ExternalCall> call = hooks.externalCall(plan, *launch);
      if (call) spareBytes -= addCall(plan, entry, step, std::move(*call), spareBytes);
    }
  }
}

}  // namespace salicon
