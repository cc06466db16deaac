#include "backend/package/description.h"
#include "tools/options/text.h"
#include "tools/options/usage_error.h"
#include "tools/report/model_description.h"
#include "tools/report/outline_json.h"
#include "tools/saliconc/commands/commands.h"

namespace salicon {

void inspectCommand(const InspectFlags& flags) {
  const std::string& file = flags.compile.model;
  if (const std::optional<std::string> description = readDescription(file)) {
    if (flags.compile.given.contains("dim") || flags.compile.given.contains("shape")) {
      refuseUsage("--dim and --shape are for a model, and {} is a library", file);
    }
    if (flags.json) refuseUsage("--json is for a model, and {} is a library", file);
    fmt::print("{}: a library\n{}", printable(file), printable(*description));
  } else if (flags.json) {
    fmt::print("{}", outlineAsJson(file));
  } else {
    const CompileOptions options = parseCompileOptions(flags.compile);
    fmt::print("{}", printable(describeModel(file, options.entries.front().import)));
  }
}

}  // namespace salicon
