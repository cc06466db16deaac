#pragma once

#include <string>

#include "tools/compiler/options.h"
#include "tools/report/summary.h"

namespace salicon {

/// The text that a library carries about itself, for `saliconc inspect`. It names no file, so the
/// bytes stay the same.
std::string describeLibrary(const Library& library, std::span<const EntrySummaries> entrySummaries,
                            const CompileOptions& options);

}  // namespace salicon
