#pragma once

#include <string>
#include <string_view>
#include <vector>

// Zip archives in memory, since a file may be a pipe. Faults throw Error, which says "it".
namespace salicon {

bool isZip(std::string_view archive);
std::vector<std::string> zipMemberNames(std::string_view archive);
/// The contents of the member at this position among the names.
std::string unzipMember(std::string_view archive, size_t position);

}  // namespace salicon
