#pragma once

#include <cstdint>
#include <filesystem>

#include "backend/link/library.h"

// Each function fills a file, and throws Error if the system refuses.
namespace salicon {

/// The weights and then the variables' first values, for the library to include.
void writeWeightsBlob(const Library& library, const std::filesystem::path& path);

/// The same as runtime/weights_file.h lays them out. Returns their checksum.
uint64_t writeWeightsFile(const Library& library, const std::filesystem::path& path);

}  // namespace salicon
