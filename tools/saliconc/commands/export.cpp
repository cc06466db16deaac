#include "backend/toolchain/files.h"
#include "frontend/initializers.h"
#include "ir/support/error.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/tensor_files/checkpoint.h"

namespace salicon {

void exportCommand(const ExportFlags& flags) {
  StagedFiles outputs;
  const int count =
      exportModel(flags.model, readCheckpoint(flags.checkpoint), flags.destination,
                  [&](const std::filesystem::path& path) { return outputs.stage(path); });
  if (count == 0)
    refuse(ErrorCode::InvalidFile, "{} has none of the weights of {}", flags.checkpoint,
           flags.model);
  outputs.commit();
  printSummary(fmt::format("wrote {}, with {} initializers from {}\n", flags.destination, count,
                           flags.checkpoint));
}

}  // namespace salicon
