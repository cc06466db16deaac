// An archive is each member's header and data, a directory of them, and a record that locates the
// directory. A size or an offset of all ones is given in full by a zip64 record.
#include "tools/tensor_files/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr std::string_view kMemberHeader = "PK\x03\x04";
constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
constexpr std::string_view kEndRecord = "PK\x05\x06";
constexpr std::string_view kEndRecord64 = "PK\x06\x06";
constexpr std::string_view kEndLocator64 = "PK\x06\x07";
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

[[noreturn]] void refuseDamage() { refuse("it is a zip archive that is damaged or cut short"); }

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) refuseDamage();
  return bytes.substr(offset, count);
}

uint64_t number(std::string_view bytes, uint64_t offset, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, part(bytes, offset, width).data(), width);
  return value;
}

/// The archive from a record on.
std::string_view recordAt(std::string_view archive, uint64_t offset, std::string_view signature) {
  if (part(archive, offset, signature.size()) != signature) refuseDamage();
  return archive.substr(offset);
}

std::string_view directoryOf(std::string_view archive) {
  constexpr size_t kLocatorBytes = 20;
  const size_t end = archive.rfind(kEndRecord);
  if (end == std::string_view::npos) refuseDamage();
  if (end < kLocatorBytes || !archive.substr(end - kLocatorBytes).starts_with(kEndLocator64)) {
    return part(archive, number(archive, end + 16, 4), number(archive, end + 12, 4));
  }
  const std::string_view record = recordAt(archive, number(archive, end - 12, 8), kEndRecord64);
  return part(archive, number(record, 48, 8), number(record, 40, 8));
}

/// The zip64 one among a directory entry's extra fields.
std::string_view wideFieldsOf(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view data = part(extras, 4, number(extras, 2, 2));
    if (number(extras, 0, 2) == 1) return data;
    extras.remove_prefix(4 + data.size());
  }
  return {};
}

std::string inflated(std::string_view packed, uint64_t size) {
  constexpr uint64_t kMostExpansion = 1032;
  constexpr uint64_t kMostAtOnce = 1 << 30;
  if (size / kMostExpansion > packed.size()) refuseDamage();
  std::string bytes(size, '\0');
  z_stream stream = {};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min(packed.size() - stream.total_in, kMostAtOnce);
    stream.avail_out = std::min(size - stream.total_out, kMostAtOnce);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool isWhole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!isWhole) refuseDamage();
  return bytes;
}

}  // namespace

bool isZip(std::string_view archive) {
  return archive.starts_with(kMemberHeader) || archive.starts_with(kEndRecord);
}

std::vector<ZipMember> membersOf(std::string_view archive) {
  std::vector<ZipMember> members;
  const std::string_view directory = directoryOf(archive);
  for (uint64_t position = 0; position < directory.size();) {
    const std::string_view entry = recordAt(directory, position, kDirectoryEntry);
    const std::string_view name = part(entry, 46, number(entry, 28, 2));
    const std::string_view extras = part(entry, 46 + name.size(), number(entry, 30, 2));
    position += 46 + name.size() + extras.size() + number(entry, 32, 2);
    if ((number(entry, 8, 2) & 1) != 0) refuse("it is an encrypted zip archive");

    uint64_t wideBytesTaken = 0;
    const auto wideNumber = [&](uint64_t offset) {
      if (number(entry, offset, 4) != UINT32_MAX) return number(entry, offset, 4);
      wideBytesTaken += 8;
      return number(wideFieldsOf(extras), wideBytesTaken - 8, 8);
    };
    const uint64_t bytes = wideNumber(24);
    const uint64_t packedBytes = wideNumber(20);
    const std::string_view header = recordAt(archive, wideNumber(42), kMemberHeader);
    const uint64_t start = 30 + number(header, 26, 2) + number(header, 28, 2);
    members.push_back({.name = std::string(name),
                       .packed = part(header, start, packedBytes),
                       .method = number(entry, 10, 2),
                       .bytes = bytes,
                       .checksum = number(entry, 16, 4)});
  }
  return members;
}

std::string unpack(const ZipMember& member) {
  if (member.method != kStored && member.method != kDeflated) {
    refuse("it is compressed by method {}, which NumPy does not use", member.method);
  }
  std::string bytes =
      member.method == kStored ? std::string(member.packed) : inflated(member.packed, member.bytes);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != member.checksum) {
    refuseDamage();
  }
  return bytes;
}

}  // namespace salicon
