// libFuzzer's entry point.
#include "tools/fuzz/files/harness.h"

#include <cstdlib>
#include <fstream>

#include "ir/support/error.h"

namespace salicon::fuzz {
namespace {

namespace fs = std::filesystem;

struct ScratchFolder {
  ScratchFolder() { expect(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { fs::remove_all(path); }

  std::string path = fs::temp_directory_path() / "salicon-fuzz-XXXXXX";
};

}  // namespace

fs::path writeScratch(std::string_view name, std::string_view contents) {
  static const ScratchFolder folder;
  fs::path path = fs::path(folder.path) / name;
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace salicon::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace salicon;
  try {
    fuzz::read({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
