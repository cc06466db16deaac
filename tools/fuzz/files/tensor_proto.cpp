// Reads a TensorProto, and each of its elements.
#include "frontend/import.h"
#include "frontend/onnx/tensor_file.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {

void fuzz::read(std::string_view contents) {
  [[maybe_unused]] static const auto weights = writeScratch("weights", std::string(4096, '\1'));
  const Tensor tensor = readTensorProto(writeScratch("input.pb", contents));
  for (int64_t index = 0, size = tensor.size(); index < size; ++index) tensor.at(index);
}

}  // namespace salicon
