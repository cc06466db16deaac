#include "tools/repack/repack.h"

#include "tools/options/usage_error.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"

namespace salicon {

void repackCommand(const RepackFlags& flags) {
  // The suffix also keeps the file from replacing the library or a source.
  if (!flags.destination.ends_with(".weights"))
    refuseUsage("-o names a file such as model.weights, not '{}'", flags.destination);
  const auto [parameters, changed] = repack(flags.library, flags.sources, flags.destination);
  printSummary(fmt::format("wrote {} for {}: {} of its {} tensors have changed\n",
                           flags.destination, flags.library, changed, parameters));
}

}  // namespace salicon
