#include "backend/link/description.h"
#include "tools/driver/description.h"
#include "tools/driver/for_tools.h"
#include "tools/driver/text.h"
#include "tools/driver/usage_error.h"
#include "tools/saliconc/compile.h"

namespace salicon {

void inspectCommand(const CompileFlags& flags) {
  const std::optional<std::string> library = readDescription(flags.model);
  if (library && !(flags.dimensions.empty() && flags.shapes.empty())) {
    refuseUsage("--dim and --shape are for a model, and {} is a library", flags.model);
  }
  if (flags.json) {
    if (library) refuseUsage("--json is for a model, and {} is a library", flags.model);
    return fmt::print("{}", outlineAsJson(flags.model));
  }
  fmt::print("{}",
             printable(library ? fmt::format("{}: a library\n{}", flags.model, *library)
                               : describeModel(flags.model, parseCompileOptions(flags).import)));
}

}  // namespace salicon
