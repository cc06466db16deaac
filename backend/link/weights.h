#pragma once

#include <cstdint>
#include <filesystem>

#include "ir/plan.h"

// Each function fills a file, and throws Error if the system refuses.
namespace salicon {

/// The plan's weights alone, for a library to include.
void writeWeightsBlob(const Plan& plan, const std::filesystem::path& path);

/// The weights as runtime/weights_file.h lays them out. Returns their checksum.
uint64_t writeWeightsFile(const Plan& plan, const std::filesystem::path& path);

}  // namespace salicon
