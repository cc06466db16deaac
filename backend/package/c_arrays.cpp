#include "backend/package/c_arrays.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace salicon {

std::string braced(const Rows& fields) { return fmt::format("{{{}}}", fmt::join(fields, ", ")); }

std::string CArrays::add(std::string_view type, const Rows& rows) {
  if (rows.empty()) return "NULL";
  std::string name = fmt::format("kTable{}", count_++);
  text_ +=
      fmt::format("static {} const {}[] = {{\n  {}}};\n", type, name, fmt::join(rows, ",\n  "));
  return name;
}

std::string CArrays::addCounted(std::string_view type, const Rows& rows) {
  return fmt::format("{}, {}", add(type, rows), rows.size());
}

}  // namespace salicon
