#include "tools/tensor_files/checkpoint.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "ir/support/error.h"
#include "runtime/checkpoint/safetensors.h"

namespace salicon {

bool isCheckpoint(const std::filesystem::path& path) {
  // The header's length in eight bytes, whose upper half no text and no model has all zero.
  std::array<char, 9> start{};
  if (is_regular_file(path)) std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()).ends_with(std::string_view("\0\0\0\0{", 5));
}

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

// A step keeps ENTRY/learning_rate, and all else of its own under that same ENTRY.
bool isStateOfStep(const std::string& name, const std::map<std::string, Tensor>& checkpoint) {
  return name == "random_state" ||
         checkpoint.contains(name.substr(0, name.find('/')) + "/learning_rate");
}

}  // namespace salicon
