#include "ir/plan/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "ir/plan/work.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

using Remarks = std::map<Value, std::vector<std::string>>;

std::string commented(const std::string& text, const std::string& comment) {
  return comment.empty() ? text : text + "  // " + comment;
}

void addRemarks(const Partition& partition, Remarks& remarks) {
  for (int kernel = 0; const Group& group : partition.groups) {
    for (Value node : group.nodes) {
      const bool stores = std::ranges::count(group.results, node) > 0;
      remarks[node].push_back(fmt::format("kernel {}{}", kernel, stores ? " stores it" : ""));
    }
    ++kernel;
  }
  for (Value node : partition.graph.nodes()) {
    std::vector<std::string>& own = remarks[node];
    if (partition.layouts[node] != allAxes(node->rank())) {
      own.push_back(fmt::format("layout {}", partition.layouts[node]));
    }
    if (partition.storageTypes[node] != node->dtype()) {
      own.push_back(fmt::format("as {}", toString(partition.storageTypes[node])));
    }
    if (const auto [concat, start] = partition.sharing.inPlaceConcats[node]; concat) {
      own.push_back(fmt::format("in %{} from {}", concat->id, toString(start)));
    }
    if (const Value alias = partition.sharing.inPlaceAliases[node]) {
      own.push_back(fmt::format("overwritten by %{}", alias->id));
    }
  }
}

std::string bufferLine(const Buffer& buffer, BufferId id) {
  std::string text = fmt::format("@{}: {} in {} at {}", id, toString(buffer.type),
                                 nameOf(buffer.region), buffer.offset);
  if (buffer.copies > 1) text += fmt::format(", for each of {} slots", buffer.copies);
  if (buffer.region == Region::Arena) {
    text += fmt::format(", steps {}..{}", buffer.firstStep, buffer.lastStep);
  }
  return commented(text, buffer.name) + '\n';
}

std::string placementText(const Placement& place) {
  if (std::ranges::all_of(place.origin, [](Expr at) { return at == 0; })) {
    return fmt::format("@{}", place.buffer);
  }
  std::vector<std::string> origin;
  for (const Expr at : place.origin) origin.push_back(toString(at));
  return fmt::format("@{}[{}]", place.buffer, fmt::join(origin, ", "));
}

std::string launchText(const Launch& launch) {
  std::vector<std::string> arguments;
  std::ranges::transform(launch.arguments, std::back_inserter(arguments), placementText);
  const auto firstResult = arguments.begin() + std::ssize(launch.group.sources);
  std::string text =
      fmt::format("launch({}) -> {}", fmt::join(arguments.begin(), firstResult, ", "),
                  fmt::join(firstResult, arguments.end(), ", "));
  if (launch.isPerSequence) text += " for each sequence";
  for (const char* joint = " by"; const KernelCandidate& kernel : launch.kernels) {
    text += fmt::format("{} {}", std::exchange(joint, " else"), toString(kernel));
  }
  if (const std::optional<ExternalCall>& call = launch.external) {
    text += fmt::format(" or {}(", call->library);
    for (const ExternalTensor& tensor : call->tensors) {
      text += fmt::format("{} @{}, ", tensor.role, tensor.buffer);
    }
    text += fmt::format("workspace @{})", call->workspace);
  }
  return commented(text, describeNodes(launch.group));
}

std::string stepsText(const Plan& plan, int next, int end, int depth) {
  std::string text;
  while (next < end) {
    int inner = 0;
    const auto describe = Overloaded{
        [](const Launch& launch) { return launchText(launch); },
        [](const ReadScalar& read) {
          return fmt::format("{} = read({})", toString(read.symbol), placementText(read.from));
        },
        [](const ShapeGuard& guard) { return "require " + toString(guard.condition); },
        [&](const IfStep& branch) {
          inner = branch.steps;
          return "if " + toString(branch.condition);
        },
        [&](const LoopStep& loop) {
          inner = loop.steps;
          return fmt::format("for {} in {}{}", toString(loop.index), toString(loop.tripCount),
                             loop.condition ? " while " + placementText(*loop.condition) : "");
        }};
    const std::string line = std::visit(describe, plan.steps[next]);
    text += fmt::format("{:4} {:{}}{}\n", next, "", 2 * depth, line);
    text += stepsText(plan, next + 1, next + 1 + inner, depth + 1);
    next += 1 + inner;
  }
  return text;
}

}  // namespace

std::string toString(const FusedGraph& fused, PrintOptions options) {
  Remarks remarks;
  for (const auto& [graph, partition] : fused.partitions()) addRemarks(partition, remarks);
  options.comment = [&](Value node) { return fmt::to_string(fmt::join(remarks[node], ", ")); };
  return toString(fused.graph(), options);
}

std::string toString(const Plan& plan) {
  std::string text;
  for (BufferId id = 0; const Buffer& buffer : plan.buffers) text += bufferLine(buffer, id++);
  for (const EntryPlan& entry : plan.entries) {
    text +=
        fmt::format("entry {}\n{}", entry.name, stepsText(plan, entry.firstStep, entry.endStep, 0));
  }
  return text;
}

std::string toString(AnyForm program, const PrintOptions& options) {
  return std::visit(Overloaded{[](const Plan* plan) { return toString(*plan); },
                               [&](const auto* form) { return toString(*form, options); }},
                    program);
}

}  // namespace salicon
