#pragma once

#include "backend/toolchain/process.h"
#include "backend/toolchain/toolchain.h"

namespace salicon {

/// A shared library loads on this release and on any later one, wherever it was built.
inline constexpr std::string_view kOldestGlibc = "2.28";

/// What to link with, in place of this machine's glibc. A linker binds each symbol to its newest
/// version, in whichever library has it now. These are stubs that have the symbols as the oldest
/// release had them, so a newer one is an error when linking, and not when loading.
Command prepareOldestGlibc(const Toolchain& toolchain, const Workspace& workspace);

}  // namespace salicon
