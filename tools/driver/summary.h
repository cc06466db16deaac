#pragma once

#include <string>

#include "backend/link/library.h"

namespace salicon {

/// What one model and one context allocate or map on the target.
int64_t totalBytes(const Library& library);

size_t countDistinctKernels(const Code& code);

/// The lines that end a compile. `reason` is why the target was chosen.
std::string summarise(const Library& library, const std::string& reason);

}  // namespace salicon
