#pragma once

#include "tools/saliconc/commands.h"

namespace salicon {

/// The flags of an `--entry NAME[=MODEL]`, completed by those that come before any entry.
/// Throws a usage error for a malformed name, and Error if the model cannot be read.
CompileFlags completeEntry(const CompileFlags& first, const CompileFlags& entry);

}  // namespace salicon
