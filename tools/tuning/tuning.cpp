#include "tools/tuning/tuning.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ir/graph/text/text.h"
#include "ir/plan/work.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

/// Templates pass over a setting that they do not know.
constexpr std::string_view kMark = "tuned_group";

/// All that a template's candidates depend on, so that a build does not depend on its machine.
std::string describeProcessor(const Target& target) {
  return std::visit(Overloaded{[](const CpuTarget& cpu) { return cpu.arch; },
                               [](const CudaTarget& gpu) {
                                 return fmt::format(
                                     "sm_{}{} with {} multiprocessors", gpu.archs.front(),
                                     gpu.isArchSpecific ? "a" : "", gpu.multiprocessors);
                               }},
                    target);
}

/// "contract in f16 of f32[n, 64], f32[64, 8] to f32[n, 8]; with add, max; reads f32[n, 64]; n
/// in 1..8"
std::string describeGroup(const Group& group) {
  const auto nameOf = [](Value node) {
    const std::string operation = describeOperation(node);
    return operation.substr(0, operation.find('('));
  };
  std::set<std::string> bounds;
  const auto typesOf = [&](const std::vector<Value>& values, bool withWeights) {
    std::vector<std::string> types;
    for (Value value : values) {
      if (value->foldable && !withWeights) continue;
      types.push_back(toString(value->type));
      for (Expr symbol : elementCount(value->shape()).symbols()) {
        bounds.insert(
            fmt::format("{} in {}..{}", symbol.name(), symbol.bounds().min, symbol.bounds().max));
      }
    }
    return fmt::to_string(fmt::join(types, ", "));
  };

  std::string text = nameOf(group.anchor);
  if (const auto* contract = group.anchor->as<Contract>())
    text += fmt::format(" in {}", contract->allowsTF32 ? "tf32" : toString(contract->operandType));
  text += " of " + typesOf(group.anchor->operands, true) + " to " + toString(group.anchor->type);
  std::vector<std::string> fused;
  for (Value node : group.nodes) {
    if (node->as<Map>() && !node->foldable) fused.push_back(nameOf(node));
  }
  if (!fused.empty()) text += fmt::format("; with {}", fmt::join(fused, ", "));
  text += "; reads " + typesOf(group.sources, false);
  for (const std::string& bound : bounds) text += "; " + bound;
  return text;
}

}  // namespace

void Tuning::revise(const Target& target, const Group& group, KernelCandidates& candidates) {
  std::vector<KernelCandidate*> choices;
  for (KernelCandidate& each : candidates) {
    if (!each.isFallback && each.guard == always()) choices.push_back(&each);
  }
  if (!group.anchor || choices.size() < 2) return;
  std::ranges::stable_sort(choices, {}, &KernelCandidate::estimatedSeconds);

  const std::string processor = describeProcessor(target);
  const std::string description = describeGroup(group);
  auto tuned = std::ranges::find_if(groups, [&](const TunedGroup& it) {
    return it.processor == processor && it.group == description;
  });
  if (tuned == groups.end()) {
    if (!learnsGroups) return;
    tuned =
        groups.insert(tuned, {processor, description, describeNodes(group), toString(*choices[0])});
    for (const KernelCandidate* each : choices) {
      const std::string kernel = toString(*each);
      if (std::ranges::count(tuned->candidates, kernel, &TunedGroup::Candidate::kernel) == 0)
        tuned->candidates.push_back({kernel, each->estimatedSeconds});
    }
  }
  tuned->wasMet = true;
  const auto chosen = std::ranges::find(choices, tuned->kernel,
                                        [](const KernelCandidate* it) { return toString(*it); });
  if (chosen == choices.end()) return;
  tuned->wasApplied = true;
  if (chosen != choices.begin())
    (*chosen)->estimatedSeconds = std::nextafter(choices[0]->estimatedSeconds, 0.0);
  if (learnsGroups)
    (*chosen)->config.settings.push_back({std::string(kMark), {tuned - groups.begin()}});
}

std::optional<size_t> Tuning::indexOf(const Launch& launch) {
  const auto& settings = launch.kernels.back().config.settings;
  if (settings.empty() || settings.back().name != kMark) return std::nullopt;
  return settings.back().values[0];
}

std::vector<std::string> Tuning::notesOnIgnored(std::span<const Target> targets) const {
  std::map<std::string, int> counts;
  for (const TunedGroup& each : groups) {
    if (each.wasApplied) continue;
    if (std::ranges::count(targets, each.processor, describeProcessor) == 0) {
      ++counts["for another processor, " + each.processor];
    } else {
      ++counts[each.wasMet ? "whose kernel is not a candidate"
                           : "for shapes, types or operations that the model does not have"];
    }
  }
  std::vector<std::string> notes;
  notes.reserve(counts.size());
  for (const auto& [reason, count] : counts) {
    notes.push_back(
        fmt::format("ignored {} of the tuning file's {} groups, {}", count, groups.size(), reason));
  }
  return notes;
}

}  // namespace salicon
