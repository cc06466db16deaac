#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "backend/package/weights_layout.h"

namespace salicon {

/// The blob holds the weights as WeightsLayout says, and then the variables' first values.
int64_t blobBytes(const Library& library);
std::vector<WeightsLayout::Stored> storedBuffersOf(const Library& library);

struct Blob {
  using Write = std::function<void(int64_t offset, const Tensor& contents)>;
  int64_t bytes = 0;
  /// Writes each tensor. The rest is zeros.
  std::function<void(const Write&)> fill;
};

/// The library must outlive it.
Blob blobOf(const Library& library);

/// For the library to include. This and the next throw Error if the system refuses.
void writeWeightsBlob(const Blob& blob, const std::filesystem::path& path);

/// The same as runtime/core/weights_file.h lays them out. Returns their checksum.
uint64_t writeWeightsFile(const Blob& blob, uint64_t recipesDigest,
                          const std::filesystem::path& path);

}  // namespace salicon
