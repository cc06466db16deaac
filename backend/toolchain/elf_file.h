#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace salicon {

/// A 64-bit ELF file for any processor, or the object in a static library of ours. A library may be
/// far larger than memory, so only the parts that are asked for are read. Each method throws Error
/// if the file is cut short.
class ElfFile {
 public:
  /// One version of a symbol that a shared library defines.
  struct Export {
    std::string name;
    std::string version;
    /// Nothing for a function.
    std::optional<uint64_t> dataBytes;
  };

  explicit ElfFile(std::filesystem::path path);

  bool isElf();
  /// That all the bytes which a loader would map are there.
  void requireSegments();
  std::optional<std::string> section(std::string_view name);
  /// Those that have a version.
  std::vector<Export> exports();

 private:
  void requireBytes(uint64_t offset, uint64_t count) const;
  std::string bytesAt(uint64_t offset, uint64_t count);
  template <typename Struct>
  Struct structAt(uint64_t offset);

  std::filesystem::path path_;
  std::ifstream stream_;
  /// Of the ELF file within an archive.
  uint64_t start_ = 0;
  uint64_t size_ = 0;
};

}  // namespace salicon
