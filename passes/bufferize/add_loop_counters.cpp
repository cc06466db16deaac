#include <algorithm>

#include "passes/bufferize/passes.h"

namespace salicon {
namespace {

/// As in runtime/core/tables.h. A loop that is misjudged here only stays with the host.
constexpr int64_t kMostUnrolled = 2048;

/// Adds the counters among the steps from `next` up to `end`. Returns about how many nodes a graph
/// has for those steps.
int64_t addCounters(Plan& plan, EntryPlan& entry, int next, int end) {
  int64_t nodes = 0;
  for (; next < end; ++next) {
    auto* loop = std::get_if<LoopStep>(&plan.steps[next]);
    if (!loop) {
      ++nodes;
      continue;
    }
    const int head = next;
    next += loop->steps;
    const int64_t body = addCounters(plan, entry, head + 1, next + 1);
    const int64_t trips = std::clamp<int64_t>(loop->tripCount.bounds().max, 0, kMostUnrolled + 1);
    if (!loop->condition && trips * body <= kMostUnrolled) {
      nodes += trips * body;
      continue;
    }
    constexpr int kControlNodes = 3;
    nodes += body + kControlNodes;
    const auto id = static_cast<BufferId>(plan.buffers.size());
    plan.buffers.push_back({.name = "counter of " + toString(loop->index),
                            .type = {DType::I64, {}},
                            .bytes = bytesOf(DType::I64),
                            .firstStep = head,
                            .lastStep = next});
    entry.buffers.insert(id);
    loop->counter = id;
    for (Step& step : std::span(plan.steps).subspan(head + 1, loop->steps)) {
      if (auto* launch = std::get_if<Launch>(&step)) launch->counters.push_back({loop->index, id});
    }
  }
  return nodes;
}

}  // namespace

void addLoopCounters(Plan& plan) {
  for (EntryPlan& entry : plan.entries) addCounters(plan, entry, entry.firstStep, entry.endStep);
}

}  // namespace salicon
