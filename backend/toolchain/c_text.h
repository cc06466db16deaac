#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// A model's names are arbitrary bytes. These are the only ways that they enter generated code.
namespace salicon {

/// A string literal of printable ASCII that C, C++ and the assembler all read as `text`. It is
/// safe in a `//` comment too.
std::string cString(std::string_view text);

/// The lowest int64_t has no literal.
std::string cInteger(int64_t value);

/// The letters and digits of `text`, with one underscore for each gap between them. It may be
/// empty, a keyword, or start with a digit.
std::string identifierPart(std::string_view text);

}  // namespace salicon
