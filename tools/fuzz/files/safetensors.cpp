// Lists a checkpoint, and holds the reader to what it promises of each tensor.
#include "runtime/checkpoint/safetensors.h"

#include <cstring>
#include <memory>

#include "ir/support/error.h"
#include "ir/types/type.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {
namespace {

bool check(void* user, const StoredTensor* tensor) {
  const size_t size = static_cast<const std::string*>(user)->size();
  expect(std::strlen(tensor->name) < size, "a name is part of the file");
  expect(tensor->start <= size && tensor->bytes <= size - tensor->start, "its data is in the file");
  if (tensor->type == 0) return true;
  expect(tensor->rank >= 0 && tensor->rank <= SALICON_MAX_RANK, "its shape fits");
  double bytes = bytesOf(dtypeFromCode(tensor->type).value());
  for (int axis = 0; axis < tensor->rank; ++axis) bytes *= static_cast<double>(tensor->shape[axis]);
  expect(bytes == static_cast<double>(tensor->bytes), "it has the bytes that its shape needs");
  return true;
}

}  // namespace

void fuzz::read(std::string_view contents) {
  std::string bytes(contents);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fmemopen(bytes.data(), bytes.size(), "r"),
                                                   fclose);
  if (file) safetensorsRead(file.get(), check, &bytes);
}

}  // namespace salicon
