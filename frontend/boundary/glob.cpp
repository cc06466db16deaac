#include "frontend/boundary/glob.h"

namespace salicon::frontend {

std::optional<Captures> matchGlob(std::string_view pattern, std::string_view name) {
  Captures captures;
  size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return pattern == name ? std::optional(captures) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  name.remove_prefix(star);
  while (star != std::string_view::npos) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    const std::string_view literal = pattern.substr(0, star);
    const bool isLast = star == std::string_view::npos;
    const size_t start = isLast ? name.rfind(literal) : name.find(literal);
    if (start == std::string_view::npos || (isLast && !name.ends_with(literal)))
      return std::nullopt;
    captures.push_back(name.substr(0, start));
    name.remove_prefix(start + literal.size());
  }
  return captures;
}

std::string fillGlob(std::string_view pattern, const Captures& captures) {
  std::string name;
  size_t next = 0;
  for (const char& letter : pattern)
    name += letter == '*' ? captures[next++] : std::string_view(&letter, 1);
  return name;
}

}  // namespace salicon::frontend
