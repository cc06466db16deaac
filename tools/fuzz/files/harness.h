#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace salicon::fuzz {

/// Each harness defines this. It may throw Error. Any other exception is a finding.
void read(std::string_view contents);

/// Writes a file into a private folder, for a reader that takes a path.
std::filesystem::path writeScratch(std::string_view name, std::string_view contents);

}  // namespace salicon::fuzz

/// libFuzzer's own mutations of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);
