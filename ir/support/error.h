#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "ir/support/diagnostic.h"

namespace salicon {

/// A refusal that the user can act on. One that has no fix is thrown by `refuse`. Otherwise:
///
///     throw Error(ErrorCode::SizeLimit, "the weights take {} bytes", bytes)
///         .withOption({"weights", "external"});
///
/// To add context, catch it by reference, change its diagnostic and throw it again.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic given);

  template <typename... Arguments>
  Error(ErrorCode code, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Error(Diagnostic{code, fmt::format(format, std::forward<Arguments>(arguments)...)}) {}

  Error(const Error& other);
  Error(Error&& other) noexcept;
  ~Error() override;

  /// Each of these adds alternatives. Empty advice adds none.
  Error withAdvice(std::string advice) &&;
  Error withOption(OptionValue value, std::string advice = {}) &&;
  Error withFixes(std::vector<Fix> fixes) &&;
  /// Adds the known name that `typed` is most likely a slip for, if one is near.
  Error withNearestName(std::string_view typed, const std::vector<std::string>& known) &&;

  Error withNode(std::string op, std::string name) &&;

  /// Puts `context` before the message, and `code` in the place of ModelRefused.
  void addContext(std::string_view context, ErrorCode code = ErrorCode::ModelRefused);

  /// The message, without the fixes.
  const char* what() const noexcept override { return diagnostic.message.c_str(); }

  Diagnostic diagnostic;
};

template <typename... Arguments>
[[noreturn]] void refuse(ErrorCode code, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw Error(code, format, std::forward<Arguments>(arguments)...);
}

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorCode::ModelRefused, format, std::forward<Arguments>(arguments)...);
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

/// The diagnostic for any exception. One that is neither a refusal nor the system's is Internal.
Diagnostic diagnose(const std::exception& exception);

}  // namespace salicon
