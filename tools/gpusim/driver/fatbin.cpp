#include "tools/gpusim/driver/fatbin.h"

#include <cstdint>
#include <cstring>

#include "tools/gpusim/error.h"

namespace salicon::gpusim {
namespace {

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t headerBytes;
  uint64_t entriesBytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t headerBytes;
  uint64_t payloadBytes;
  uint32_t compressedBytes;
  uint32_t unused[2];
  uint32_t architecture;
};

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";
constexpr std::string_view kElfMagic = "\177ELF";
constexpr uint16_t kPtxEntry = 1;

template <typename Header>
Header readHeader(const char* bytes) {
  Header header;
  std::memcpy(&header, bytes, sizeof header);
  return header;
}

bool startsWith(const char* image, std::string_view magic) {
  return std::strncmp(image, magic.data(), magic.size()) == 0;
}

/// Whether the PTX is for one architecture alone, as that for sm_90a is.
bool hasSpecificTarget(std::string_view text) {
  constexpr std::string_view kTarget = "\n.target sm_";
  const size_t start = text.find(kTarget);
  if (start == std::string_view::npos) return false;
  const size_t suffix = text.find_first_not_of("0123456789", start + kTarget.size());
  return suffix != std::string_view::npos && text[suffix] == 'a';
}

}  // namespace

std::string_view findPtx(const void* image, int architecture) {
  const auto* bytes = static_cast<const char*>(image);
  if (startsWith(bytes, kElfMagic)) {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs PTX, and this image is machine code");
  }
  if (!startsWith(bytes, kFatbinMagic)) return bytes;

  const auto fatbin = readHeader<FatbinHeader>(bytes);
  std::string_view entries(bytes + fatbin.headerBytes, fatbin.entriesBytes);
  std::string_view best;
  EntryHeader bestHeader{};
  std::string contents;
  while (entries.size() >= sizeof(EntryHeader)) {
    const auto entry = readHeader<EntryHeader>(&entries.front());
    if (entry.headerBytes < sizeof entry || entry.headerBytes > entries.size() ||
        entry.payloadBytes > entries.size() - entry.headerBytes) {
      fail(CUDA_ERROR_INVALID_IMAGE, "an entry of the fatbin runs past its end");
    }
    const bool isPtx = entry.kind == kPtxEntry;
    const std::string_view payload = entries.substr(entry.headerBytes, entry.payloadBytes);
    const bool isSpecific = isPtx && hasSpecificTarget(payload);
    contents += fmt::format(" {}_{}{}", isPtx ? "compute" : "sm", entry.architecture,
                            isSpecific ? "a" : "");
    const auto own = static_cast<uint32_t>(architecture);
    if (isSpecific
            ? entry.architecture == own
            : isPtx && entry.architecture <= own && entry.architecture > bestHeader.architecture) {
      best = payload;
      bestHeader = entry;
    }
    entries.remove_prefix(entry.headerBytes + entry.payloadBytes);
  }
  if (best.empty()) {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
         "the fatbin has no PTX for sm_{} or earlier; it holds:{}\n"
         "  try: SALICON_SIM_ARCH to simulate another GPU",
         architecture, contents);
  }
  if (bestHeader.compressedBytes != 0) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the fatbin's PTX is compressed\n  try: nvcc --no-compress");
  }
  return best.substr(0, best.find('\0'));
}

}  // namespace salicon::gpusim
