#include "backend/cuda/cudnn/cudnn.h"

#include <algorithm>

#include "backend/cuda/cudnn/match.h"

namespace salicon {
namespace {

/// The arena grows if a step has less than this free. Most engines need no more, and those that
/// need more than a step has are passed over.
constexpr int64_t kLeastWorkspaceBytes = int64_t{1} << 20;

int64_t aligned(int64_t bytes) {
  return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

/// The widest stretch of the arena that is free during the step.
Buffer findWorkspace(const Plan& plan, int step) {
  std::vector<const Buffer*> alive;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region == Region::Arena && buffer.firstStep <= step && step <= buffer.lastStep) {
      alive.push_back(&buffer);
    }
  }
  std::ranges::sort(alive, {}, &Buffer::offset);
  Buffer widest{.name = "cuDNN workspace", .firstStep = step, .lastStep = step};
  int64_t start = 0;
  const auto consider = [&](int64_t end) {
    if (end - start <= widest.bytes) return;
    widest.offset = start;
    widest.bytes = end - start;
  };
  for (const Buffer* buffer : alive) {
    consider(buffer->offset);
    start = std::max(start, aligned(buffer->offset + buffer->bytes));
  }
  consider(plan.arenaBytes);
  if (widest.bytes < kLeastWorkspaceBytes) consider(start + kLeastWorkspaceBytes);
  widest.type = {DType::U8, {widest.bytes}};
  widest.order = {0};
  return widest;
}

BufferId add(Plan& plan, Buffer buffer) {
  plan.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(plan.buffers.size()) - 1;
}

BufferId addWeight(Plan& plan, std::string name, const Tensor& contents) {
  const int64_t offset = plan.weightsBytes;
  plan.weightsBytes += aligned(contents.bytes());
  return add(plan, {.name = std::move(name),
                    .region = Region::Weights,
                    .type = contents.type(),
                    .order = {0},
                    .offset = offset,
                    .bytes = contents.bytes(),
                    .contents = contents});
}

}  // namespace

void offerToCudnn(Plan& plan, Code& code, int64_t spareBytes) {
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    const auto* launch = std::get_if<Launch>(&plan.steps[step]);
    KernelCall& call = code.calls[step];
    // The kernel is timed before any dimension has a value.
    if (!launch || !call.tasks.isConstant() || !call.dimensions.empty()) continue;
    std::optional<ConvolutionMatch> match = matchConvolution(plan, *launch);
    if (!match) continue;

    Offer& offer = match->offer;
    Buffer workspace = findWorkspace(plan, step);
    const int64_t arenaBytes = std::max(plan.arenaBytes, workspace.offset + workspace.bytes);
    const int64_t growth = arenaBytes - plan.arenaBytes + aligned(match->filters.bytes()) +
                           (offer.bias ? aligned(match->bias.bytes()) : 0);
    if (growth > spareBytes) continue;
    spareBytes -= growth;
    plan.arenaBytes = arenaBytes;
    offer.workspace = add(plan, std::move(workspace));
    offer.filters.buffer = addWeight(plan, "cuDNN filters", match->filters);
    if (offer.bias) offer.bias->buffer = addWeight(plan, "cuDNN bias", match->bias);
    call.offer = offer;
  }
}

}  // namespace salicon
