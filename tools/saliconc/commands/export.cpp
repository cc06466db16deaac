#include <cerrno>
#include <cstring>
#include <memory>

#include "backend/toolchain/files.h"
#include "frontend/initializers.h"
#include "ir/support/error.h"
#include "runtime/checkpoint/safetensors.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"

namespace salicon {
namespace {

std::map<std::string, Tensor> readCheckpoint(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) refuse(ErrorCode::FileAccess, "cannot read {}: {}", path, std::strerror(errno));
  using Listing = std::map<std::string, StoredTensor>;
  Listing listing;
  const auto list = [](void* user, const StoredTensor* tensor) {
    if (tensor->type != 0) (*static_cast<Listing*>(user))[tensor->name] = *tensor;
    return true;
  };
  if (const char* fault = safetensorsRead(file.get(), list, &listing)) {
    refuse(ErrorCode::InvalidFile, "cannot read the checkpoint {}: {}", path, fault);
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, stored] : listing) {
    Tensor tensor(dtypeFromCode(stored.type).value(), {stored.shape, stored.shape + stored.rank});
    if (fseeko(file.get(), static_cast<off_t>(stored.start), SEEK_SET) != 0 ||
        std::fread(tensor.mutableData(), 1, stored.bytes, file.get()) != stored.bytes) {
      refuse(ErrorCode::InvalidFile, "cannot read '{}' in {}", name, path);
    }
    tensors[name] = std::move(tensor);
  }
  return tensors;
}

}  // namespace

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
