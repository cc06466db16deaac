#pragma once

#include <string>

#include "backend/link/library.h"
#include "tools/driver/dimensions.h"

namespace salicon {

/// The JSON of `--report`, which docs/command-line.md describes.
std::string generateReport(const Library& library, const std::vector<Variant>& variants);

}  // namespace salicon
