#include "passes/bufferize/check_plan.h"

#include <algorithm>
#include <limits>
#include <map>

#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "passes/bufferize/check_hazards.h"

namespace salicon {
namespace {

/// The steps that touch a buffer, from the first to the last.
struct Life {
  int first = std::numeric_limits<int>::max();
  int last = -1;
  /// Whether its first step reads it. Then it holds something from before.
  bool startsRead = false;

  bool meets(const Life& other) const { return first <= other.last && other.first <= last; }
};

std::vector<Life> livesOf(const Plan& plan) {
  std::vector<Life> lives(plan.buffers.size());
  for (int now = 0; now < std::ssize(plan.steps); ++now) {
    const auto touch = [&](BufferId buffer, bool reads) {
      Life& life = lives[buffer];
      if (life.last < 0) life = {now, now, reads};
      life.last = now;
    };
    const auto touchAll = [&](const Launch& launch) {
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        touch(launch.arguments[i].buffer, i < launch.group.sources.size());
      }
      for (const LoopCounter& counter : launch.counters) touch(counter.buffer, true);
      if (launch.external) touch(launch.external->workspace, false);
    };
    std::visit(Overloaded{touchAll, [&](const ReadScalar& read) { touch(read.from.buffer, true); },
                          [&](const LoopStep& repeat) {
                            if (repeat.condition) touch(repeat.condition->buffer, true);
                            if (repeat.counter) touch(*repeat.counter, false);
                          },
                          [](const auto&) {}},
               plan.steps[now]);
  }
  // Only a buffer that an iteration writes and is done with may be reused before the loop ends.
  for (int head = static_cast<int>(plan.steps.size()); head-- > 0;) {
    const auto* repeat = std::get_if<LoopStep>(&plan.steps[head]);
    if (!repeat) continue;
    const Life loop{head + 1, head + repeat->steps};
    if (repeat->condition) {
      int& last = lives[repeat->condition->buffer].last;
      last = std::max(last, loop.last);
    }
    if (repeat->counter) lives[*repeat->counter].last = loop.last;
    for (Life& life : lives) {
      const bool isLocal = loop.first <= life.first && life.last <= loop.last && !life.startsRead;
      if (!life.meets(loop) || isLocal) continue;
      life.first = std::min(life.first, loop.first);
      life.last = std::max(life.last, loop.last);
    }
  }
  if (plan.statusWord) lives[*plan.statusWord] = {0, static_cast<int>(plan.steps.size())};
  return lives;
}

/// Takes the buffers in the order of their first steps. Those alive at once never overlap, so each
/// is compared with its two neighbours in memory alone.
void checkRegion(const Plan& plan, const std::vector<Life>& lives, Region region, int64_t size) {
  std::vector<std::pair<Life, const Buffer*>> buffers;
  for (size_t id = 0; const Buffer& buffer : plan.buffers) {
    const Life life = region == Region::Arena ? lives[id] : Life{0, 0};
    ++id;
    if (buffer.region != region || buffer.bytes == 0) continue;
    if (buffer.offset < 0 || buffer.offset % kBufferAlignment != 0 ||
        buffer.offset + buffer.bytes > size) {
      internalError(fmt::format("the plan misplaces '{}'", buffer.name));
    }
    if (life.last >= 0) buffers.emplace_back(life, &buffer);
  }
  std::ranges::sort(buffers, {}, [](const auto& each) { return each.first.first; });

  const auto checkApart = [](const Buffer& lower, const Buffer& upper) {
    if (lower.offset + lower.bytes <= upper.offset) return;
    internalError(fmt::format("the plan overlaps '{}' and '{}', which are alive together",
                              lower.name, upper.name));
  };
  std::map<int64_t, const Buffer*> aliveAt;
  std::multimap<int, int64_t> offsetsByLastStep;
  for (const auto& [life, buffer] : buffers) {
    while (!offsetsByLastStep.empty() && offsetsByLastStep.begin()->first < life.first) {
      aliveAt.erase(offsetsByLastStep.extract(offsetsByLastStep.begin()).mapped());
    }
    const auto above = aliveAt.lower_bound(buffer->offset);
    if (above != aliveAt.end()) checkApart(*buffer, *above->second);
    if (above != aliveAt.begin()) checkApart(*std::prev(above)->second, *buffer);
    aliveAt.emplace(buffer->offset, buffer);
    offsetsByLastStep.emplace(life.last, buffer->offset);
  }
}

/// The call stays within its buffers. But for weights and its workspace, it reads only what the
/// kernel reads and writes only what the kernel writes, so the checks of the kernel hold for it.
void checkExternalCall(const Plan& plan, const Launch& launch) {
  const auto sources = std::span(launch.arguments).first(launch.group.sources.size());
  const auto results =
      std::span(launch.arguments).subspan(sources.size(), launch.group.results.size());
  for (const ExternalTensor& tensor : launch.external->tensors) {
    const Buffer& buffer = plan.buffers.at(tensor.buffer);
    int64_t last = tensor.start;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      last += (tensor.shape[axis] - 1) * tensor.strides[axis];
    }
    const bool isGranted = (buffer.region == Region::Weights && !tensor.isWritten) ||
                           std::ranges::count(tensor.isWritten ? results : sources, tensor.buffer,
                                              &Placement::buffer) > 0;
    if (isGranted && tensor.start >= 0 && last * bytesOf(buffer.type.dtype) < buffer.bytes)
      continue;
    internalError(fmt::format("the plan lets {} reach outside its {}", launch.external->library,
                              tensor.role));
  }
}

}  // namespace

void checkPlan(const Plan& plan) {
  const std::vector<Life> lives = livesOf(plan);
  checkRegion(plan, lives, Region::Arena, plan.arenaBytes);
  checkRegion(plan, lives, Region::Weights, plan.weightsBytes);
  checkRegion(plan, lives, Region::State, plan.stateBytes);
  checkRegion(plan, lives, Region::Variables, plan.variablesBytes);
  for (const Step& step : plan.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch && launch->external) checkExternalCall(plan, *launch);
  }
  checkHazards(plan);
}

}  // namespace salicon
