#pragma once

#include <filesystem>

#include "tools/tuning/tuning.h"

// The JSON file of `--tuning`, which docs/tuning.md describes.
namespace salicon {

/// Throws Error if it is not such a file, or is of a later version.
Tuning readTuning(const std::filesystem::path& path);

/// The old file stays whole until the new one is.
void writeTuning(const std::filesystem::path& path, const Tuning& tuning);

}  // namespace salicon
