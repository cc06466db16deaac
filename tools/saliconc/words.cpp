#include "tools/saliconc/words.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "ir/support/spelling.h"
#include "tools/options/usage_error.h"

namespace salicon {
namespace {

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool has(const Words& words, const std::string& word) {
  return std::ranges::count(words, word) > 0;
}

}  // namespace

Words withDashedFilesMarked(Words words, const Words& flags) {
  for (std::string& word : words) {
    if (word.starts_with('-') && !has(flags, word) && exists(word)) word.insert(0, "./");
  }
  return words;
}

// An unknown command is taken for the model of `compile`.
void refuseMistypedCommand(const Words& words, const Words& commands) {
  if (words.front() != "compile" || words.size() < 2 || exists(words[1])) return;
  const auto isLetter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  if (!nearestName(words[1], commands) || !std::ranges::all_of(words[1], isLetter)) return;
  throw Error(ErrorCode::Usage, "'{}' is neither a command nor a file", words[1])
      .withNearestName(words[1], commands);
}

void refuseMistypedFlag(const Words& words, const Words& flags) {
  const std::string& command = words.front();
  for (size_t index = 1; index < words.size() && words[index] != "--"; ++index) {
    const std::string name = words[index].substr(0, words[index].find('='));
    const bool looksLikeFlag = name.starts_with("--") || has(flags, "-" + name);
    if (!looksLikeFlag || has(flags, name)) continue;
    throw Error(ErrorCode::Usage, "{} has no flag {}", command, name)
        .withNearestName(name, flags)
        .withAdvice(fmt::format("saliconc {} --help", command));
  }
}

}  // namespace salicon
