#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "backend/toolchain/process.h"

namespace salicon {

struct Preprocessed {
  /// Without the lines that name files.
  std::string text;
  /// All that were included, each once.
  std::vector<std::filesystem::path> files;
};

/// Runs the preprocessor of cc or nvcc. The command has the options and the source.
Preprocessed preprocess(Command command, const Workspace& workspace);

/// Takes a string literal from the front of `text`, and returns what it stands for.
std::string takeStringLiteral(std::string_view& text);

}  // namespace salicon
