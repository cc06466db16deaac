#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "ir/plan/target.h"

namespace salicon {

/// The programs that turn a target's code into a library.
struct Toolchain {
  /// The C compiler that links for the target.
  std::string cc;
  /// Whether the library is for another kind of processor than this one.
  bool isCross = false;
  /// For CUDA: nvcc, and its version as 13000 for 13.0.
  std::string nvcc;
  int cudaVersion = 0;
  /// All that `nvcc --version` prints.
  std::string nvccBuild;
};

/// `given` if it is not empty, else the nvcc on PATH, else the one under CUDA_HOME.
/// Throws Error if `given` is not a program.
std::optional<std::string> findNvcc(const std::string& given);

/// Throws Error, saying what to install, if a program is missing.
Toolchain findToolchain(const Target& target, const std::string& givenNvcc);

/// A program of the target's binutils, such as "ar". Throws Error if it is missing.
std::string findBinutil(const Toolchain& toolchain, const std::string& name);

/// Where the C compiler finds a library's file. It is only the name if there is none.
std::filesystem::path fileOfCompiler(const Toolchain& toolchain, std::string_view name);

}  // namespace salicon
