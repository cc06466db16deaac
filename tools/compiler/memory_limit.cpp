#include "tools/compiler/memory_limit.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "backend/package/ports.h"
#include "ir/plan/work.h"
#include "ir/support/error.h"
#include "passes/bufferize/usage.h"
#include "tools/options/text.h"

namespace salicon {
namespace {

/// A value for `--memory-limit` that is at least this, with three or four digits.
std::string spellAtLeast(int64_t bytes) {
  constexpr int64_t kFewestUnits = 100;
  for (const auto& [unit, shift] : {std::pair("GiB", 30), {"MiB", 20}, {"KiB", 10}}) {
    if (bytes >> shift >= kFewestUnits)
      return fmt::format("{}{}", ((bytes - 1) >> shift) + 1, unit);
  }
  return fmt::format("{}B", bytes);
}

std::string describePeak(const Plan& plan) {
  constexpr size_t kMostNamed = 4;
  const Peak peak = peakOf(plan);
  if (peak.buffers.empty()) return "";
  std::string text = fmt::format("\n  the arena's peak is at {}, which holds",
                                 describeNodes(std::get<Launch>(plan.steps[peak.step]).group));
  for (const BufferId id : peak.buffers | std::views::take(kMostNamed)) {
    const Buffer& buffer = plan.buffers[id];
    text += fmt::format("\n    '{}' ({}, {})", buffer.name, toString(buffer.type),
                        formatBytes(buffer.bytes));
  }
  if (peak.buffers.size() > kMostNamed) {
    text += fmt::format(" and {} more", peak.buffers.size() - kMostNamed);
  }
  return text;
}

std::string describeParts(const Plan& plan, const Target& target, int64_t besides) {
  std::string text = fmt::format("weights {}, arena {}", formatBytes(plan.weightsBytes),
                                 formatBytes(plan.arenaBytes));
  if (plan.stateBytes > 0) text += ", state " + formatBytes(plan.stateBytes);
  if (plan.variablesBytes > 0) text += ", variables " + formatBytes(plan.variablesBytes);
  if (besides > 0) text += ", other entries " + formatBytes(besides);
  if (const int64_t staging = stagingBytesOf(plan, target); staging > 0) {
    text += ", inputs and outputs " + formatBytes(staging);
  }
  return text;
}

/// Finds changes of one flag each under which the limit is met.
class Remedies {
 public:
  Remedies(const CompileOptions& options, const EntryOptions& entry, const FitsWith& fitsWith)
      : options_(options), entry_(entry), fitsWith_(fitsWith) {
    options_.afterPass = nullptr;
    entry_.variants.clear();
  }

  void tryDimensions() {
    for (const auto& [name, bounds] : entry_.import.dimensions) {
      const auto boundsIn = [&name](EntryOptions& entry) -> Interval& {
        return entry.import.dimensions.at(name);
      };
      if (const std::optional<Interval> lower = lowerUntilItFits(boundsIn)) {
        add({"dim", formatBounds(*lower), name});
      }
    }
    for (auto [name, shape] : entry_.import.shapes) {
      if (shape.empty()) continue;
      const auto boundsIn = [&name](EntryOptions& entry) -> Interval& {
        return entry.import.shapes.at(name).front();
      };
      if (const std::optional<Interval> lower = lowerUntilItFits(boundsIn)) {
        shape.front() = *lower;
        add({"shape", formatShape(shape), name});
      }
    }
  }

  void tryPrecision() {
    if (options_.precision == Precision::FP16 || options_.precision == Precision::BF16) return;
    CompileOptions narrower = options_;
    narrower.precision = Precision::FP16;
    if (fits(narrower, entry_)) add({"precision", "fp16"});
  }

  void add(const OptionValue& value) { fixes.push_back({{value}}); }

  std::vector<Fix> fixes;

 private:
  bool fits(const CompileOptions& options, const EntryOptions& entry) const {
    try {
      return fitsWith_(options, entry);
    } catch (const Error&) {
      return false;  // The model, or another flag, does not take the change.
    }
  }

  /// Each try plans the whole model, so the search stops within an eighth of the best bound.
  std::optional<Interval> lowerUntilItFits(
      const std::function<Interval&(EntryOptions&)>& boundsIn) const {
    EntryOptions entry = entry_;
    const Interval given = boundsIn(entry);
    const auto upTo = [&](int64_t most) {
      return Interval{given.min == given.max ? most : given.min, most};
    };
    const auto fitsUpTo = [&](int64_t most) {
      boundsIn(entry) = upTo(most);
      return fits(options_, entry);
    };
    int64_t fitting = given.min == given.max ? 1 : std::max<int64_t>(given.min, 1);
    if (fitting >= given.max || !fitsUpTo(fitting)) return std::nullopt;
    for (int64_t failing = given.max; failing - fitting > std::max<int64_t>(fitting / 8, 1);) {
      const auto middle = static_cast<int64_t>(std::sqrt(1.0 * fitting * failing));
      const int64_t next = std::clamp(middle, fitting + 1, failing - 1);
      (fitsUpTo(next) ? fitting : failing) = next;
    }
    return upTo(fitting);
  }

  CompileOptions options_;
  EntryOptions entry_;
  const FitsWith& fitsWith_;
};

}  // namespace

Error explainOverrun(const Overrun& overrun, const CompileOptions& options, const Target& target,
                     const FitsWith& fitsWith) {
  const auto& [entry, plan, besides] = overrun;
  const int64_t limit = options.memoryLimit.value();
  const int64_t least = totalBytes(plan, target) + besides;

  Remedies remedies(options, options.entries[entry], fitsWith);
  // No dimension makes the weights smaller.
  if (plan.weightsBytes + plan.variablesBytes <= limit) remedies.tryDimensions();
  remedies.tryPrecision();
  remedies.add({"memory-limit", spellAtLeast(least)});
  return Error(ErrorCode::MemoryLimit,
               "this model needs {}, and --memory-limit is {}\n  at its smallest it has {}{}",
               formatBytes(least), formatBytes(limit), describeParts(plan, target, besides),
               describePeak(plan))
      .withFixes(remedies.fixes);
}

}  // namespace salicon
