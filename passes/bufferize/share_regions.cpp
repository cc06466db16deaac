#include <algorithm>
#include <functional>
#include <map>
#include <string_view>

#include "passes/bufferize/usage.h"
#include "passes/passes.h"

namespace salicon {
namespace {

/// Fills one region with the buffers of all plans. Weights are the same if their contents are, and
/// other buffers if their names are.
class Layout {
 public:
  Layout(std::span<Plan> plans, Region region) : plans_(plans), region_(region) {}

  /// Appends those that `isNext` picks, in order of use, and returns the size so far.
  int64_t append(const std::function<bool(const Buffer&)>& isNext) {
    for (Plan& plan : plans_) {
      for (Buffer& buffer : plan.buffers) {
        if (buffer.region != region_ || !isNext(buffer)) continue;
        const auto [entry, isNew] = offsets_.try_emplace(keyOf(buffer), bytes_);
        if (isNew) bytes_ += footprint(buffer);
        buffer.offset = entry->second;
      }
    }
    return bytes_;
  }

 private:
  using Key = std::pair<std::string, std::string_view>;

  Key keyOf(const Buffer& buffer) const {
    if (region_ != Region::Weights) return {toString(buffer.type), buffer.name};
    const Tensor& tensor = buffer.contents;
    return {toString(buffer.type),
            {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())}};
  }

  std::span<Plan> plans_;
  Region region_;
  std::map<Key, int64_t> offsets_;
  int64_t bytes_ = 0;
};

/// Runs of different entries may share a wait, so the word lies above all that any of them writes,
/// and no two checks have one number.
void shareArena(std::span<Plan> plans) {
  int64_t bytes = 0;
  int64_t lowerBound = 0;
  std::vector<Value> checks;
  for (const Plan& plan : plans) {
    for (BufferId id = 0; const Buffer& buffer : plan.buffers) {
      if (id++ == plan.statusWord || buffer.region != Region::Arena) continue;
      bytes = std::max(bytes, buffer.offset + footprint(buffer));
    }
    lowerBound = std::max(lowerBound, std::ranges::max(liveBytesOf(plan)));
    for (const Step& step : plan.steps) {
      const auto* launch = std::get_if<Launch>(&step);
      if (!launch) continue;
      std::ranges::copy_if(launch->group.nodes, std::back_inserter(checks), &Node::as<Check>);
    }
  }
  for (Plan& plan : plans) {
    if (plan.statusWord) plan.buffers[*plan.statusWord].offset = bytes;
    plan.checks = checks;
    plan.arenaBytes = bytes + (checks.empty() ? 0 : kBufferAlignment);
    plan.arenaLowerBoundBytes = lowerBound;
  }
}

}  // namespace

void shareRegions(std::span<Plan> plans) {
  const auto hasContents = [](const Buffer& buffer) { return buffer.contents.data() != nullptr; };
  const int64_t weights = Layout(plans, Region::Weights).append([](const Buffer&) { return true; });
  Layout state(plans, Region::State);
  const int64_t zeroed = state.append(std::not_fn(&Buffer::startsEmpty));
  const int64_t allState = state.append(&Buffer::startsEmpty);
  Layout variables(plans, Region::Variables);
  const int64_t initial = variables.append(hasContents);
  const int64_t allVariables = variables.append(std::not_fn(hasContents));
  for (Plan& plan : plans) {
    plan.weightsBytes = weights;
    plan.zeroedStateBytes = zeroed;
    plan.stateBytes = allState;
    plan.initialBytes = initial;
    plan.variablesBytes = allVariables;
  }
  if (plans.size() > 1) shareArena(plans);
}

}  // namespace salicon
