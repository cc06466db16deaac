#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// As much of the zip format as NumPy's .npz files use. Faults throw Error, which says "it".
namespace salicon {

struct ZipMember {
  std::string name;
  /// A part of the archive.
  std::string_view packed;
  uint64_t method = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

bool isZip(std::string_view archive);
std::vector<ZipMember> membersOf(std::string_view archive);
std::string unpack(const ZipMember& member);

}  // namespace salicon
