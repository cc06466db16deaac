#pragma once

#include "ir/support/diagnostic.h"
#include "tools/compiler/compiler.h"
#include "tools/saliconc/verify/comparison.h"

namespace salicon {

/// Says which kernel is the first, of those that an output depends on, whose results are not the
/// evaluator's. The kernels are the ones that `options` gives anyone: each is read as it ends, and
/// none is split or changed. The message is lines of detail, for the caller to put a first line
/// before.
Diagnostic findFirstDivergence(const CompileOptions& options, const SessionFlags& flags,
                               size_t output, Tolerance tolerance);

}  // namespace salicon
