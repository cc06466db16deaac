#pragma once

#include <string>

#include "tools/driver/compiler.h"
#include "tools/saliconc/comparison.h"

namespace salicon {

/// Says which kernel is the first, of those that an output depends on, whose results are not the
/// evaluator's. The kernels are the ones that `options` gives anyone: each is read as it ends, and
/// none is split or changed. The text is lines of detail for an Error.
std::string describeDeparture(const CompileOptions& options, const SessionFlags& flags,
                              size_t output, Tolerance tolerance);

}  // namespace salicon
