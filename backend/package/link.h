#pragma once

#include "backend/package/library.h"

namespace salicon {

/// Stages the library, its header and any file of weights. Throws Error if a tool fails.
void link(const Library& library, StagedFiles& outputs);

}  // namespace salicon
