#include "backend/package/description.h"

#include "backend/toolchain/elf_file.h"
#include "ir/support/error.h"

namespace salicon {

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
