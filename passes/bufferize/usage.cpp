#include "passes/bufferize/usage.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "ir/plan/work.h"

namespace salicon {
namespace {

/// Processors and GPUs alike do about this much arithmetic while they move a byte.
constexpr double kByteCost = 10;

double most(Expr count) { return static_cast<double>(count.bounds().max); }

/// Unlike `bytesTouchedBy`, this counts only the slice that a kernel takes of a tensor.
double bytesMovedBy(const Plan& plan, const Launch& launch) {
  const Group& group = launch.group;
  std::map<Value, double> elements;
  for (Value result : group.results) elements[result] = most(elementCount(result->shape()));
  for (Value node : group.nodes | std::views::reverse) {
    for (Value operand : usualOperands(node)) {
      const double all = most(elementCount(operand->shape()));
      const double read = node == group.anchor ? all : std::min(all, elements[node]);
      elements[operand] = std::max(elements[operand], read);
    }
  }
  double bytes = 0;
  auto place = launch.arguments.begin();
  for (const auto* values : {&group.sources, &group.results}) {
    for (Value value : *values) {
      bytes += elements[value] * bytesOf(plan.buffers[place++->buffer].type.dtype);
    }
  }
  return bytes;
}

}  // namespace

int64_t footprint(const Buffer& buffer) {
  return (buffer.bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

std::vector<int64_t> liveBytesOf(const Plan& plan) {
  std::vector<int64_t> live(plan.steps.size() + 1);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region != Region::Arena) continue;
    live.resize(std::max<size_t>(live.size(), buffer.lastStep + 2));
    live[buffer.firstStep] += footprint(buffer);
    live[buffer.lastStep + 1] -= footprint(buffer);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

Peak peakOf(const Plan& plan) {
  const std::vector<int64_t> live = liveBytesOf(plan);
  Peak peak;
  int64_t highest = 0;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    if (live[step] <= highest || !std::holds_alternative<Launch>(plan.steps[step])) continue;
    highest = live[step];
    peak.step = step;
  }
  for (BufferId id = 0; highest > 0 && id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.region == Region::Arena && buffer.firstStep <= peak.step &&
        peak.step <= buffer.lastStep) {
      peak.buffers.push_back(id);
    }
  }
  std::ranges::stable_sort(peak.buffers, std::greater{},
                           [&](BufferId id) { return plan.buffers[id].bytes; });
  return peak;
}

double costOf(const Plan& plan, double launchCost) {
  // A loop that a condition ends may have no real bound.
  constexpr double kMostIterationsCounted = 1 << 20;
  std::vector<double> runs(plan.steps.size(), 1);
  double cost = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    if (const auto* repeat = std::get_if<LoopStep>(&plan.steps[step])) {
      const double tripCount = std::min(most(repeat->tripCount), kMostIterationsCounted);
      for (int inner = 1; inner <= repeat->steps; ++inner) runs[step + inner] *= tripCount;
    } else if (const auto* launch = std::get_if<Launch>(&plan.steps[step])) {
      const double utilization = selectionOf(launch->group.anchor).candidate().utilization;
      cost += runs[step] * (most(operationsOf(launch->group)) / utilization +
                            kByteCost * bytesMovedBy(plan, *launch) + launchCost);
    }
  }
  return cost;
}

}  // namespace salicon
