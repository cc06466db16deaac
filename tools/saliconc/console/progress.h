#pragma once

#include "tools/compiler/compiler.h"

namespace salicon {

/// Compiles options whose entries name their models, and throws Error if that fails. After a second
/// it keeps one line of a terminal saying what it is doing and for how long it has run. The line is
/// erased at the end. A file or a pipe gets none.
Artifact compileWithProgress(CompileOptions options);

}  // namespace salicon
