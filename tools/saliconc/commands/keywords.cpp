#include <fmt/format.h>

#include <algorithm>

#include "tools/saliconc/commands/commands.h"

namespace salicon {

void keywordsCommand() {
  for (const Flag& flag : flagTable()) {
    if (flag.pythonType.empty()) continue;
    std::string keyword(flag.keyword.empty() ? flag.name : flag.keyword);
    std::ranges::replace(keyword, '-', '_');
    fmt::print("{}\t{}\t{}\t{}\n", keyword, flag.dashed(),
               flag.scope == Flag::Scope::Entry ? "entry" : "library", flag.pythonType);
  }
}

}  // namespace salicon
