#pragma once

#include <string>

#include "backend/package/library.h"

namespace salicon {

/// NAME.h: the common types, and the library's functions under its prefix.
std::string generateHeader(const Library& library);

/// C that defines those functions, which are all that the library exports.
std::string generateExports(const Library& library);

}  // namespace salicon
