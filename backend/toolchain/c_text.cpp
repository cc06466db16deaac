#include "backend/toolchain/c_text.h"

#include <fmt/format.h>

namespace salicon {
namespace {

bool isLetterOrDigit(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9');
}

}  // namespace

std::string cString(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char byte : text) {
    // A question mark could start a trigraph.
    const bool isPlain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
    literal += isPlain ? std::string(1, byte) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

std::string cInteger(int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : std::to_string(value);
}

std::string identifierPart(std::string_view text) {
  std::string part;
  bool afterGap = false;
  for (const char character : text) {
    if (isLetterOrDigit(character)) {
      if (afterGap && !part.empty()) part += '_';
      part += character;
    }
    afterGap = !isLetterOrDigit(character);
  }
  return part;
}

}  // namespace salicon
