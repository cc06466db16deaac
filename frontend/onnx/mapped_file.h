#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace salicon::frontend {

/// A file's bytes, read-only. They stay mapped while any copy of `data` lives.
struct MappedFile {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

/// Throws Error, with the system's reason, if the file cannot be read.
MappedFile mapFile(const std::filesystem::path& path);

}  // namespace salicon::frontend
