#pragma once

#include <charconv>
#include <string>
#include <string_view>

namespace salicon::text {

/// Takes tokens from the front of a text. Spaces and `//` comments are skipped, but a line's end is
/// a token, "\n". Whatever is missing throws Error with the line and the column.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  bool atEnd();
  /// A token that ends in a letter is not found in the start of a longer word.
  bool sees(std::string_view token);
  bool accept(std::string_view token);
  void require(std::string_view token);
  void skipBlankLines();
  /// Up to the next comma or closing bracket that is outside all parentheses.
  void skipItem();
  std::string_view rest() const { return rest_; }

  bool seesDigit();
  /// Letters, digits and underscores.
  std::string word();
  /// In double quotes, where a backslash and two hexadecimal digits stand for a byte.
  std::string quoted();

  template <typename Number>
  Number number() {
    skipSpaces();
    Number value{};
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) fail("expected a number");
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  [[noreturn]] void fail(std::string_view what) const;

 private:
  void skipSpaces();

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace salicon::text
