#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace salicon {

/// Initialisers, as C.
using Rows = std::vector<std::string>;

/// "{a, b, c}"
std::string braced(const Rows& fields);

/// The static arrays of a C file, each defined before any that points to it.
class CArrays {
 public:
  /// Returns a pointer to the rows: null if there are none, as C has no empty arrays.
  std::string add(std::string_view type, const Rows& rows);
  /// Returns the pointer, and then the count.
  std::string addCounted(std::string_view type, const Rows& rows);

  const std::string& text() const { return text_; }

 private:
  int count_ = 0;
  std::string text_;
};

}  // namespace salicon
