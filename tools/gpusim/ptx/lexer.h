#pragma once

#include <cstdint>
#include <string_view>

namespace salicon::gpusim::ptx {

/// Splits PTX into tokens. An opcode keeps its modifiers (`ld.shared.f32`) and a special register
/// its component (`%tid.x`), but each directive stands alone, even in `.reg.b32`.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { advance(); }

  /// The next token; empty at the end of the text.
  std::string_view peek() const { return token_; }
  uint32_t line() const { return line_; }
  bool atNumber() const;
  bool atName() const;

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skipLine();
  void skipPast(std::string_view token);

  /// Throws an Error that sets `wanted` against the next token.
  [[noreturn]] void expected(std::string_view wanted) const;

 private:
  char at(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  void skipBlanks();
  size_t endOfToken() const;
  void advance();

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;
  uint32_t line_ = 1;
};

}  // namespace salicon::gpusim::ptx
