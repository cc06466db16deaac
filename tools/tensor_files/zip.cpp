#include "tools/tensor_files/zip.h"

#include <zip.h>

#include <array>
#include <memory>

#include "ir/support/error.h"

namespace salicon {
namespace {

using OpenZip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

[[noreturn]] void refuseDamage() { refuse("it is a zip archive that is damaged or cut short"); }

OpenZip openZip(std::string_view archive) {
  zip_source_t* source = zip_source_buffer_create(archive.data(), archive.size(), 0, nullptr);
  // The archive owns the source only once it is open.
  if (zip_t* zip = zip_open_from_source(source, ZIP_RDONLY, nullptr)) return {zip, zip_discard};
  zip_source_free(source);
  refuseDamage();
}

}  // namespace

bool isZip(std::string_view archive) {
  // A member's header, or the end record of an archive that has none.
  return archive.starts_with("PK\x03\x04") || archive.starts_with("PK\x05\x06");
}

std::vector<std::string> zipMemberNames(std::string_view archive) {
  const OpenZip zip = openZip(archive);
  std::vector<std::string> names(zip_get_num_entries(zip.get(), 0));
  for (size_t position = 0; position < names.size(); ++position) {
    const char* name = zip_get_name(zip.get(), position, ZIP_FL_ENC_RAW);
    if (!name) refuseDamage();
    names[position] = name;
  }
  return names;
}

std::string unzipMember(std::string_view archive, size_t position) {
  const OpenZip zip = openZip(archive);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(zip.get(), position, 0), zip_fclose);
  if (!member) refuse("it is a zip archive that cannot be unpacked: {}", zip_strerror(zip.get()));
  // The declared size is not trusted with an allocation. The last read compares the checksum.
  std::string contents;
  std::array<char, 1 << 16> piece{};
  while (const zip_int64_t count = zip_fread(member.get(), piece.data(), piece.size())) {
    if (count < 0) refuseDamage();
    contents.append(piece.data(), count);
  }
  return contents;
}

}  // namespace salicon
