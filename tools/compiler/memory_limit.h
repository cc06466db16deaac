#pragma once

#include <functional>

#include "ir/support/error.h"
#include "passes/memory_limit/fit_module.h"
#include "tools/compiler/options.h"

namespace salicon {

/// Whether an entry would meet the limit under these options. It may throw Error.
using FitsWith = std::function<bool(const CompileOptions&, const EntryOptions&)>;

/// The refusal of a `--memory-limit`: the least that would do, what is alive at the peak, and other
/// options that fit.
Error explainOverrun(const Overrun& overrun, const CompileOptions& options, const Target& target,
                     const FitsWith& fitsWith);

}  // namespace salicon
