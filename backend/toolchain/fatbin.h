#pragma once

#include <string>

#include "backend/toolchain/toolchain.h"

namespace salicon {

/// "12.9" for 12090.
std::string formatCudaVersion(int version);

/// Throws Error if nvcc is too old for the target.
void checkNvcc(const CudaTarget& target, const Toolchain& toolchain);

/// Machine code for each of the target's architectures, and PTX for the first and the last. It
/// comes from the cache if this nvcc has compiled this source before.
std::string compileFatbin(const std::string& source, const CudaTarget& target,
                          const Toolchain& toolchain);

}  // namespace salicon
