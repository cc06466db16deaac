#include "ir/graph/text/scanner.h"

#include <algorithm>
#include <cctype>

#include "ir/support/error.h"

namespace salicon::text {
namespace {

bool isInWord(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

}  // namespace

void Scanner::skipSpaces() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with("//")) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
}

bool Scanner::atEnd() {
  skipSpaces();
  return rest_.empty();
}

bool Scanner::sees(std::string_view token) {
  skipSpaces();
  if (!rest_.starts_with(token)) return false;
  return rest_.size() == token.size() || !isInWord(token.back()) || !isInWord(rest_[token.size()]);
}

bool Scanner::accept(std::string_view token) {
  if (!sees(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::require(std::string_view token) {
  if (accept(token)) return;
  fail(token == "\n" ? "expected the end of the line" : fmt::format("expected '{}'", token));
}

void Scanner::skipBlankLines() {
  while (accept("\n")) {
  }
}

void Scanner::skipItem() {
  for (int depth = 0; !atEnd() && (depth > 0 || (!sees(",") && !sees("]"))); rest_.remove_prefix(1))
    depth += sees("(") ? 1 : sees(")") ? -1 : 0;
}

bool Scanner::seesDigit() {
  return !atEnd() && std::isdigit(static_cast<unsigned char>(rest_.front())) != 0;
}

std::string Scanner::word() {
  skipSpaces();
  std::string found(rest_.begin(), std::ranges::find_if_not(rest_, isInWord));
  if (found.empty()) fail("expected a name");
  rest_.remove_prefix(found.size());
  return found;
}

std::string Scanner::quoted() {
  require("\"");
  std::string found;
  while (!rest_.starts_with('"')) {
    if (rest_.empty() || rest_.front() == '\n') fail("the quotes are not closed");
    auto byte = static_cast<unsigned char>(rest_.front());
    rest_.remove_prefix(1);
    if (byte == '\\') {
      const std::string_view digits = rest_.substr(0, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        fail("expected two hexadecimal digits");
      }
      rest_.remove_prefix(2);
    }
    found += static_cast<char>(byte);
  }
  rest_.remove_prefix(1);
  return found;
}

void Scanner::fail(std::string_view what) const {
  const std::string_view before = text_.substr(0, text_.size() - rest_.size());
  const size_t lineStart = before.rfind('\n') + 1;
  refuse("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
         before.size() - lineStart + 1, what);
}

}  // namespace salicon::text
