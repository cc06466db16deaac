#include <fmt/format.h>

#include "frontend/importer/operator_list.h"
#include "tools/saliconc/commands/commands.h"

namespace salicon {

void operatorsCommand() {
  for (const auto& [name, limits] : frontend::listOperators()) {
    fmt::print("{}{}{}\n", name, limits.empty() ? "" : ": ", limits);
  }
}

}  // namespace salicon
