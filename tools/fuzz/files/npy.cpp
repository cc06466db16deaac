// Reads a .npy file, and what is written from it.
#include "tools/tensor_files/npy.h"

#include "ir/support/error.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {

void fuzz::read(std::string_view contents) {
  const Tensor tensor = parseNpy(contents, contents.size() % 2 == 0 ? DType::I4 : DType::F8E5M2);
  const std::string written = toNpy(tensor);
  expect(toNpy(parseNpy(written, tensor.dtype())) == written, "a tensor is read as it was written");
}

}  // namespace salicon
