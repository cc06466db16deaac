// Lists a .npz file, and reads its first arrays.
#include "tools/fuzz/files/harness.h"
#include "tools/tensor_files/tensor_file.h"

namespace salicon {

void fuzz::read(std::string_view contents) {
  const std::filesystem::path file = writeScratch("input.npz", contents);
  if (!arraysIn(file)) return;
  for (const char* name : {"x", "y"}) readTensorFile(file, name);
}

}  // namespace salicon
