#pragma once

#include <string>

#include "backend/link/library.h"

namespace salicon {

/// The JSON of `--report`, which docs/command-line.md describes.
std::string generateReport(const Library& library);

}  // namespace salicon
