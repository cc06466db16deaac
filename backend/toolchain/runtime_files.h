#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"

// saliconc carries the runtime inside itself, so that it is one file and works from any folder.
namespace salicon {

struct EmbeddedFile {
  /// A source's path in the repository, or "libcpu.a" or "libcuda.a" for a prebuilt runtime.
  std::string_view path;
  std::string_view contents;
};

/// CMake generates the definition.
std::span<const EmbeddedFile> embeddedFiles();

/// The contents of a file that is known to be embedded.
std::string_view runtimeFile(std::string_view path);

/// Writes the runtime's headers into the workspace, and returns the files to link for "cpu" or
/// "cuda". They are prebuilt, unless the library is for another processor or saliconc was built
/// without the CUDA toolkit.
std::vector<std::string> prepareRuntime(std::string_view target, const Toolchain& toolchain,
                                        const Workspace& workspace);

/// The objects that a library that calls cuDNN links too. It comes after `prepareRuntime`.
std::vector<std::string> prepareCudnnRuntime(const Toolchain& toolchain,
                                             const Workspace& workspace);

}  // namespace salicon
