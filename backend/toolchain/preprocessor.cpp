#include "backend/toolchain/preprocessor.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <charconv>

namespace salicon {

Preprocessed preprocess(Command command, const Workspace& workspace) {
  const std::string output = workspace.file("preprocessed.i");
  append(command, {"-E", "-o", output});
  runTool(command);
  const std::string all = readFile(output);
  Preprocessed result;
  for (const llvm::StringRef line : llvm::split(all, '\n')) {
    if (!line.starts_with("# ")) {
      (result.text += line) += '\n';
      continue;
    }
    std::string_view rest = line.substr(line.find('"'));
    const std::filesystem::path file = takeStringLiteral(rest);
    if (file.is_absolute() && std::ranges::count(result.files, file) == 0)
      result.files.push_back(file);
  }
  return result;
}

std::string takeStringLiteral(std::string_view& text) {
  std::string contents;
  size_t at = 1;
  while (at < text.size() && text[at] != '"') {
    char letter = text[at++];
    if (letter == '\\' && at < text.size()) {
      const std::string_view digits = text.substr(at, 3);
      unsigned char code = 0;
      const auto octal =
          std::from_chars(digits.begin(), digits.end(), code, 8).ptr - digits.begin();
      const bool isSpace = text[at] == 'n' || text[at] == 't';
      letter = octal > 0 ? static_cast<char>(code) : isSpace ? ' ' : text[at];
      at += std::max<ptrdiff_t>(octal, 1);
    }
    contents += letter;
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return contents;
}

}  // namespace salicon
