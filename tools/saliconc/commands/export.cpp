#include "backend/toolchain/files.h"
#include "frontend/initializers.h"
#include "ir/support/error.h"
#include "tools/compiler/adapters.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"
#include "tools/tensor_files/checkpoint.h"

namespace salicon {

void exportCommand(const ExportFlags& flags) {
  std::map<std::string, Tensor> tensors = readCheckpoint(flags.checkpoint);
  const int merged = mergeAdapters(adaptersOf(flags.checkpoint), flags.model, tensors);
  StagedFiles outputs;
  const int count =
      exportModel(flags.model, tensors, flags.destination,
                  [&](const std::filesystem::path& path) { return outputs.stage(path); });
  if (count == 0)
    refuse(ErrorCode::InvalidFile, "{} has none of the weights of {}", flags.checkpoint,
           flags.model);
  outputs.commit();
  printSummary(fmt::format("wrote {}, with {} initializers from {}{}\n", flags.destination, count,
                           flags.checkpoint,
                           merged > 0 ? fmt::format(", {} adapters merged", merged) : ""));
}

}  // namespace salicon
