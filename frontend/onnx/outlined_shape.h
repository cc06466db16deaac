#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace salicon {

/// An extent has a size, a name, or neither.
struct OutlinedExtent {
  std::optional<int64_t> size;
  std::string name;
};

using OutlinedShape = std::vector<OutlinedExtent>;

}  // namespace salicon
