// Reads a library as `saliconc inspect` does, and checks it as `run` does before loading it.
#include "backend/package/description.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {

void fuzz::read(std::string_view contents) {
  const std::filesystem::path file = writeScratch("input.so", contents);
  if (contents.size() % 2 == 0) readDescription(file);
  refuseIfCutShort(file);
}

}  // namespace salicon
