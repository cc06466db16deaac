#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace salicon {

/// A refusal that the user can act on. The first line says what and where; each further line,
/// indented by two spaces, gives detail or a way to go on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

inline void requireLength(std::string_view what, size_t length, size_t expected) {
  if (length != expected) refuse("{} has {} elements, but needs {}", what, length, expected);
}

/// Throws std::logic_error: the fault is the compiler's, not the model's.
[[noreturn]] void internalError(std::string_view what,
                                std::source_location where = std::source_location::current());

inline void expect(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) internalError(what, where);
}

}  // namespace salicon
