#pragma once

#include <cstdint>
#include <filesystem>

#include "backend/package/library.h"

namespace salicon {

/// The blob holds the weights as WeightsLayout says, and then the variables' first values.
int64_t blobBytes(const Library& library);

/// For the library to include. This and the next throw Error if the system refuses.
void writeWeightsBlob(const Library& library, const std::filesystem::path& path);

/// The same as runtime/core/weights_file.h lays them out. Returns their checksum.
uint64_t writeWeightsFile(const Library& library, const std::filesystem::path& path);

}  // namespace salicon
