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
  const std::string hint = didYouMean(words[1], commands);
  if (hint.empty() || !std::ranges::all_of(words[1], isLetter)) return;
  refuseUsage("'{}' is neither a command nor a file{}", words[1], hint);
}

void refuseMistypedFlag(const Words& words, const Words& flags) {
  const std::string& command = words.front();
  for (size_t index = 1; index < words.size() && words[index] != "--"; ++index) {
    const std::string name = words[index].substr(0, words[index].find('='));
    const bool looksLikeFlag = name.starts_with("--") || has(flags, "-" + name);
    if (!looksLikeFlag || has(flags, name)) continue;
    refuseUsage("{} has no flag {}{}\n  try: saliconc {} --help", command, name,
                didYouMean(name, flags), command);
  }
}

}  // namespace salicon
