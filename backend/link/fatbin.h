#pragma once

#include <string>

#include "backend/link/toolchain.h"

namespace salicon {

/// Machine code for each of the target's architectures, and PTX for the first and the last. It
/// comes from the cache if this nvcc has compiled this source before.
std::string compileFatbin(const std::string& source, const CudaTarget& target,
                          const Toolchain& toolchain);

}  // namespace salicon
