#include "backend/toolchain/elf_file.h"

#include <ar.h>
#include <elf.h>

#include <cstring>
#include <map>

#include "ir/support/error.h"

namespace salicon {
namespace {

template <typename Struct>
Struct structIn(const std::string& bytes, uint64_t offset) {
  expect(offset + sizeof(Struct) <= bytes.size(), "a record lies within its section");
  Struct result;
  std::memcpy(&result, bytes.data() + offset, sizeof result);
  return result;
}

}  // namespace

ElfFile::ElfFile(std::filesystem::path path)
    : path_(std::move(path)), stream_(path_, std::ios::binary) {
  std::error_code error;
  size_ = std::filesystem::file_size(path_, error);
  if (error || !stream_) size_ = 0;
  if (size_ < SARMAG || bytesAt(0, SARMAG) != ARMAG) return;
  // The archive's own tables come first, and their names are "/" and "//".
  uint64_t member = SARMAG;
  for (auto header = structAt<ar_hdr>(member);
       header.ar_name[0] == '/' && (header.ar_name[1] == ' ' || header.ar_name[1] == '/');
       header = structAt<ar_hdr>(member)) {
    const std::string bytes(header.ar_size, sizeof header.ar_size);
    member += sizeof header + (std::strtoul(bytes.c_str(), nullptr, 10) % size_ + 1) / 2 * 2;
  }
  start_ = member + sizeof(ar_hdr);
  size_ -= start_;
}

bool ElfFile::isElf() { return size_ >= SELFMAG && bytesAt(0, SELFMAG) == ELFMAG; }

void ElfFile::requireSegments() {
  const auto header = structAt<Elf64_Ehdr>(0);
  for (uint64_t i = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && i < header.e_phnum; ++i) {
    const auto segment = structAt<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD) requireBytes(segment.p_offset, segment.p_filesz);
  }
}

std::optional<std::string> ElfFile::section(std::string_view name) {
  const auto header = structAt<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shnum == 0) return std::nullopt;
  const auto entry = [&](uint64_t index) {
    return structAt<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto contents = [&](const Elf64_Shdr& it) { return bytesAt(it.sh_offset, it.sh_size); };
  const std::string names = contents(entry(header.e_shstrndx));
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr each = entry(index);
    if (each.sh_name < names.size() && names.c_str() + each.sh_name == name) return contents(each);
  }
  return std::nullopt;
}

std::vector<ElfFile::Export> ElfFile::exports() {
  const std::string texts = section(".dynstr").value_or("");
  const std::string definitions = section(".gnu.version_d").value_or("");
  std::map<Elf64_Half, std::string> versions;
  for (uint64_t offset = 0; offset < definitions.size();) {
    const auto definition = structIn<Elf64_Verdef>(definitions, offset);
    const auto named = structIn<Elf64_Verdaux>(definitions, offset + definition.vd_aux);
    versions[definition.vd_ndx] = &texts.at(named.vda_name);
    if (definition.vd_next == 0) break;
    offset += definition.vd_next;
  }

  constexpr Elf64_Half kIndexBits = 0x7FFF;
  const std::string symbols = section(".dynsym").value_or("");
  const std::string indices = section(".gnu.version").value_or("");
  std::vector<Export> found;
  for (size_t i = 0; i < indices.size() / sizeof(Elf64_Half); ++i) {
    const auto symbol = structIn<Elf64_Sym>(symbols, i * sizeof(Elf64_Sym));
    const auto version =
        versions.find(structIn<Elf64_Half>(indices, i * sizeof(Elf64_Half)) & kIndexBits);
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || version == versions.end())
      continue;
    const bool isData = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT;
    found.push_back({&texts.at(symbol.st_name), version->second,
                     isData ? std::optional(symbol.st_size) : std::nullopt});
  }
  return found;
}

void ElfFile::requireBytes(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > size_ - offset)
    refuse(ErrorCode::InvalidFile, "{} is cut short", path_.string());
}

std::string ElfFile::bytesAt(uint64_t offset, uint64_t count) {
  requireBytes(offset, count);
  std::string bytes(count, '\0');
  stream_.seekg(static_cast<std::streamoff>(start_ + offset));
  stream_.read(bytes.data(), static_cast<std::streamsize>(count));
  return bytes;
}

template <typename Struct>
Struct ElfFile::structAt(uint64_t offset) {
  return structIn<Struct>(bytesAt(offset, sizeof(Struct)), 0);
}

}  // namespace salicon
