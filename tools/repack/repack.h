#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace salicon {

struct Repacked {
  size_t parameters = 0;
  /// Those that differ from what the library was compiled with.
  size_t changed = 0;
};

/// Writes weights for a library that was compiled with replaceable ones. Each source is an ONNX
/// model or a checkpoint, as NewValues takes them. What none of them has stays as it was compiled.
/// It runs no other program. Throws Error, and writes nothing, if the library's kernels would not
/// be right for them.
Repacked repack(const std::filesystem::path& library, std::span<const std::string> sources,
                const std::filesystem::path& destination);

}  // namespace salicon
