#pragma once

#include <string>

#include "backend/toolchain/toolchain.h"
#include "ir/graph/plugin.h"

namespace salicon {

/// "12.9" for 12090.
std::string formatCudaVersion(int version);

/// Throws Error if nvcc is too old for the target.
void checkNvcc(const CudaTarget& target, const Toolchain& toolchain);

/// What its output depends on, besides its arguments and its source.
std::string identityOfNvcc(const Toolchain& toolchain);

/// A fatbin for each part of the source, one after another. Each has machine code for the target's
/// architectures, and PTX for the first and the last. They come from the cache if this nvcc has
/// compiled this source before.
std::string compileFatbins(const std::string& source, int parts, const CudaTarget& target,
                           const Toolchain& toolchain);

/// The same for the one part that includes a plugin.
std::string compilePluginForCuda(const std::string& source, const PluginFile& file,
                                 const CudaTarget& target, const Toolchain& toolchain);

}  // namespace salicon
