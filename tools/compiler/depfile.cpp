#include "tools/compiler/depfile.h"

#include "frontend/outline.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

/// A model names its own data files, so nothing in a name may end the word or start a command.
std::string makeWord(const fs::path& path) {
  std::string word;
  for (const char letter : fs::absolute(path).string()) {
    if (static_cast<unsigned char>(letter) < ' ' ||
        std::string_view(";|\\=").find(letter) != std::string_view::npos) {
      refuse(ErrorCode::OptionMismatch,
             "--depfile cannot name {}, for a character that Make has no way to quote",
             path.string());
    }
    if (letter == ' ' || letter == '#' || letter == ':') word += '\\';
    word += letter == '$' ? "$$" : std::string(1, letter);
  }
  return word;
}

}  // namespace

std::vector<fs::path> filesOfModel(const fs::path& model) {
  std::vector<fs::path> files = {model};
  for (const std::string& name : outlineModel(model).dataFiles) {
    const fs::path beside = model.parent_path() / name;
    files.push_back(fs::exists(beside) ? beside : fs::canonical(model).parent_path() / name);
  }
  return files;
}

std::string dependencyRule(const fs::path& target, const std::vector<fs::path>& sources) {
  std::string rule = makeWord(target) + ":";
  for (const fs::path& source : sources) rule += " \\\n  " + makeWord(source);
  return rule + '\n';
}

}  // namespace salicon
