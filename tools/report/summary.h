#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/package/library.h"
#include "tools/options/dimensions.h"

namespace salicon {

/// What was made of an entry's flags.
struct EntrySummary {
  std::optional<int64_t> memoryLimit;
  /// What was given up to meet the limit, a line each.
  std::vector<std::string> trades;
  /// Lines of a summary: what it trains, what was quantised, and its arithmetic.
  std::string training;
  std::string narrowing;
  std::string work;
  /// Lines on the outputs that are not what the model declares.
  std::string outputs;
};

/// One for each of a plan's entries. The functions that take several take one for each plan.
using EntrySummaries = std::vector<EntrySummary>;

/// The lines on the machines that the library runs on, its interface, its kernels and its memory.
std::string describeContents(const Library& library,
                             std::span<const EntrySummaries> entrySummaries);

/// The lines that end a compile. `reason` is why the target was chosen.
std::string summarize(const Library& library, std::span<const EntrySummaries> entrySummaries,
                      const std::string& reason);

}  // namespace salicon
