#pragma once

#include "runtime/salicon.h"

namespace salicon::gpusim {

/// What the library that holds `address` says of itself. Null unless saliconc made it, as a shared
/// library.
const salicon_info* libraryHolding(const void* address);

}  // namespace salicon::gpusim
