#include "ir/support/spelling.h"

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cctype>
#include <optional>

namespace salicon {
namespace {

/// Comparing two names takes time in the square of their length, and nobody types a longer one.
constexpr size_t kLongestCompared = 200;

/// Letter case and the kind of separator do not count as differences.
std::string folded(std::string_view name) {
  std::string text;
  for (const unsigned char letter : name) {
    text += letter == '-' || letter == ' ' ? '_' : static_cast<char>(std::tolower(letter));
  }
  return text;
}

/// The fewest letters to add, drop or replace. Two that have changed places count as one slip.
size_t editDistance(llvm::StringRef from, llvm::StringRef to) {
  const size_t distance = from.edit_distance(to);
  return distance == 2 && std::ranges::is_permutation(from, to) ? 1 : distance;
}

/// Nothing unless a third of the letters at most differ, or one name is a part of the other.
std::optional<size_t> distanceIfNear(const std::string& typed, const std::string& name) {
  const auto [shorter, longer] = std::ranges::minmax(typed, name, {}, &std::string::size);
  if (longer.size() > kLongestCompared) return std::nullopt;
  const size_t distance = editDistance(typed, name);
  const size_t letters = shorter.size() - std::ranges::count(shorter, '_');
  const bool isPart = letters >= 3 && longer.find(shorter) != std::string::npos;
  return isPart || distance <= (letters + 1) / 3 ? std::optional(distance) : std::nullopt;
}

}  // namespace

std::optional<std::string> nearestName(std::string_view typed,
                                       const std::vector<std::string>& known) {
  const std::string* nearest = nullptr;
  size_t least = SIZE_MAX;
  for (const std::string& name : known) {
    const std::optional<size_t> distance = distanceIfNear(folded(typed), folded(name));
    if (!distance || *distance >= least) continue;
    nearest = &name;
    least = *distance;
  }
  return nearest ? std::optional(*nearest) : std::nullopt;
}

std::string shellWord(std::string_view text) {
  const auto isPlain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_.,:=/+-").find(letter) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string spellFlags(const std::vector<OptionValue>& values) {
  std::string words;
  for (const auto& [option, value, key] : values) {
    words +=
        fmt::format("{}{}{}", words.empty() ? "" : " ", option.size() == 1 ? "-" : "--", option);
    if (!key.empty() || !value.empty())
      words += " " + shellWord(key.empty() ? value : fmt::format("{}={}", key, value));
  }
  return words;
}

std::string spellForCommandLine(const Diagnostic& diagnostic) {
  std::string text = diagnostic.message;
  std::string_view opening = "\n  try: ";
  for (const auto& [options, advice, note, name] : diagnostic.fixes) {
    if (!name.empty()) {
      text += fmt::format("\n  did you mean '{}'?", name);
      continue;
    }
    const bool hasClause = !options.empty() && !advice.empty();
    text += fmt::format("{}{}{}{}", opening, spellFlags(options), hasClause ? ", " : "", advice);
    if (!note.empty()) text += "\n  " + note;
    opening = hasClause || !note.empty() ? "\n  or: " : ", or ";
  }
  return text;
}

}  // namespace salicon
