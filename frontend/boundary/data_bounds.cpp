#include "frontend/boundary/data_bounds.h"

namespace salicon {

bool guessDataBounds(const Diagnostic& diagnostic, std::map<std::string, Interval>& bounds) {
  if (diagnostic.code != ErrorCode::UnboundedDimension || diagnostic.fixes.empty()) return false;
  bool isAnyNew = false;
  for (const auto& [option, value, key] : diagnostic.fixes.front().options) {
    if (option == "dim" && value == "0..N") isAnyNew |= bounds.emplace(key, kFirstDataBound).second;
  }
  return isAnyNew;
}

}  // namespace salicon
