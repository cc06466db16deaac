#pragma once

#include <string>

#include "tools/driver/compiler.h"
#include "tools/driver/summary.h"

namespace salicon {

/// The text that a library carries about itself, for `saliconc inspect`. It names no file, so the
/// bytes stay the same.
std::string describeLibrary(const Library& library, const Tailorings& tailorings,
                            const CompileOptions& options);

}  // namespace salicon
