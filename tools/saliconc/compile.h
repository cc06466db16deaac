#pragma once

#include "tools/compiler/compiler.h"
#include "tools/saliconc/commands.h"

namespace salicon {

/// Throws a usage error for a flag that is malformed, and Error for a file that cannot be read.
CompileOptions parseCompileOptions(const CompileFlags& flags);

}  // namespace salicon
