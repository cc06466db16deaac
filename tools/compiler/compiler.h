#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/compiler/options.h"

namespace salicon {

/// What a compile has written.
struct Artifact {
  std::filesystem::path library;
  std::filesystem::path header;
  /// Empty unless the weights are external.
  std::filesystem::path weights;
  /// The target, the interface and the memory, for a person to read.
  std::string summary;
};

/// Either an artifact, or the diagnostics that say why there is none.
struct CompileResult {
  std::optional<Artifact> artifact;
  std::vector<Diagnostic> diagnostics;
};

/// Compiles the ONNX file `source` into a library:
///
///     const CompileResult result = compile("model.onnx", {.library = "libmodel.so"});
///
/// It throws nothing, prints nothing and installs no signal handler. If it fails, no library,
/// header, weights or report has been written or replaced. A program that a signal may end calls
/// `abandonTemporaries` from its own handler.
CompileResult compile(const std::filesystem::path& source, CompileOptions options);

}  // namespace salicon
