#include "backend/package/description.h"

#include <elf.h>

#include <cstring>
#include <fstream>

#include "ir/support/error.h"

namespace salicon {
namespace {

/// A library may be far larger than memory, so only the parts that are needed are read.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path)
      : path_(path), stream_(path, std::ios::binary) {
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    if (error || !stream_) size_ = 0;
  }

  bool isElf() { return size_ >= SELFMAG && bytesAt(0, SELFMAG) == ELFMAG; }

  void requireSegments() {
    const auto header = structAt<Elf64_Ehdr>(0);
    for (uint64_t i = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && i < header.e_phnum; ++i) {
      const auto segment = structAt<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr));
      if (segment.p_type == PT_LOAD) requireBytes(segment.p_offset, segment.p_filesz);
    }
  }

  std::optional<std::string> section(std::string_view name) {
    const auto header = structAt<Elf64_Ehdr>(0);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shnum == 0) return std::nullopt;
    const auto entry = [&](uint64_t index) {
      return structAt<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    const auto contents = [&](const Elf64_Shdr& it) { return bytesAt(it.sh_offset, it.sh_size); };
    const std::string names = contents(entry(header.e_shstrndx));
    for (uint64_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr each = entry(index);
      if (each.sh_name < names.size() && names.c_str() + each.sh_name == name)
        return contents(each);
    }
    return std::nullopt;
  }

 private:
  void requireBytes(uint64_t offset, uint64_t count) const {
    if (offset > size_ || count > size_ - offset)
      refuse(ErrorCode::InvalidFile, "{} is cut short", path_.string());
  }

  std::string bytesAt(uint64_t offset, uint64_t count) {
    requireBytes(offset, count);
    std::string bytes(count, '\0');
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(bytes.data(), static_cast<std::streamsize>(count));
    return bytes;
  }

  template <typename Struct>
  Struct structAt(uint64_t offset) {
    Struct result;
    std::memcpy(&result, bytesAt(offset, sizeof result).data(), sizeof result);
    return result;
  }

  const std::filesystem::path& path_;
  std::ifstream stream_;
  uint64_t size_ = 0;
};

}  // namespace

void refuseIfCutShort(const std::filesystem::path& path) {
  if (ElfFile file(path); file.isElf()) file.requireSegments();
}

std::optional<std::string> readDescription(const std::filesystem::path& path) {
  ElfFile file(path);
  if (!file.isElf()) return std::nullopt;
  std::optional<std::string> text = file.section(kDescriptionSection);
  if (!text)
    refuse(ErrorCode::InvalidFile, "{} was not compiled by saliconc, or by an older one",
           path.string());
  return text;
}

}  // namespace salicon
