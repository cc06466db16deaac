// Looks up a key in nvcc's cache, after replacing its entry.
#include <cstdlib>

#include "backend/toolchain/cache.h"
#include "ir/support/error.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBuilt = "built";

std::string lookUp() {
  return cached({"key"}, [] { return kBuilt; });
}

/// Has the cache write its entry into the scratch folder, and returns the file's name.
std::string makeEntry() {
  const fs::path folder = fuzz::writeScratch("empty", "").parent_path();
  setenv("SALICON_KERNEL_CACHE", folder.c_str(), 1);
  lookUp();
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.file_size() > 0) return file.path().filename();
  }
  throw std::logic_error("the cache wrote no entry");
}

}  // namespace

void fuzz::read(std::string_view contents) {
  constexpr size_t kHashLetters = 64;
  static const std::string entry = makeEntry();
  writeScratch(entry, contents);
  const std::string found = lookUp();
  const bool isStored = contents.size() >= kHashLetters && contents.substr(kHashLetters) == found;
  expect(isStored || found == kBuilt, "an entry is read whole, or built again");
  expect(cached({"key"}, [] { return "built twice"; }) == found, "a damaged entry is replaced");
}

}  // namespace salicon
