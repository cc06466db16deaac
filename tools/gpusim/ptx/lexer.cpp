#include "tools/gpusim/ptx/lexer.h"

#include <algorithm>

#include "tools/gpusim/error.h"

namespace salicon::gpusim::ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool startsName(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

}  // namespace

bool Lexer::atNumber() const { return !token_.empty() && isDigit(token_[0]); }

bool Lexer::atName() const { return !token_.empty() && startsName(token_[0]); }

std::string_view Lexer::next() {
  if (token_.empty()) expected("more");
  const std::string_view token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) expected(fmt::format("'{}'", token));
}

void Lexer::skipLine() {
  for (const uint32_t line = line_; line_ == line && !token_.empty();) advance();
}

void Lexer::skipPast(std::string_view token) {
  while (!accept(token)) next();
}

void Lexer::expected(std::string_view wanted) const {
  fail(CUDA_ERROR_INVALID_PTX, "PTX line {}: expected {}, found {}", line_, wanted,
       token_.empty() ? "the end of the text" : fmt::format("'{}'", token_));
}

void Lexer::skipBlanks() {
  while (true) {
    const char c = at(position_);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      line_ += c == '\n';
      ++position_;
    } else if (c == '/' && at(position_ + 1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && at(position_ + 1) == '*') {
      const size_t end = std::min(text_.find("*/", position_ + 2), text_.size() - 2) + 2;
      line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
      position_ = end;
    } else {
      return;
    }
  }
}

size_t Lexer::endOfToken() const {
  const char first = at(position_);
  size_t end = position_ + 1;
  if (first == '"') return std::min(text_.find('"', end), text_.size() - 1) + 1;
  if (first != '.' && !startsName(first) && !isDigit(first)) return end;
  while (true) {
    const char c = at(end);
    if (startsName(c) || isDigit(c) || (c == '.' && first != '.')) {
      ++end;
    } else if (c == ':' && at(end + 1) == ':') {
      end += 2;
    } else {
      return end;
    }
  }
}

void Lexer::advance() {
  skipBlanks();
  token_ = text_.substr(position_, endOfToken() - position_);
  position_ += token_.size();
}

}  // namespace salicon::gpusim::ptx
