#include "runtime/ort/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <system_error>

namespace salicon::ort {
namespace {

std::string temporaryPattern() { return std::filesystem::temp_directory_path() / "salicon-XXXXXX"; }

[[noreturn]] void throwErrno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

UnnamedFile::UnnamedFile() {
  std::string name = temporaryPattern();
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) throwErrno("cannot make " + name);
  unlink(name.c_str());
}

UnnamedFile::~UnnamedFile() { close(descriptor_); }

int64_t UnnamedFile::append(std::string_view bytes, int64_t alignment) {
  const int64_t start = size_ = (size_ + alignment - 1) / alignment * alignment;
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (written < 0) throwErrno("cannot write a temporary file");
    bytes.remove_prefix(written);
    size_ += written;
  }
  return start;
}

std::filesystem::path UnnamedFile::path() const {
  return "/proc/self/fd/" + std::to_string(descriptor_);
}

TemporaryFolder::TemporaryFolder() {
  std::string name = temporaryPattern();
  if (!mkdtemp(name.data())) throwErrno("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string contentsOf(const std::filesystem::path& path) {
  std::string contents(std::filesystem::file_size(path), '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents)))
    throwErrno("cannot read " + path.string());
  return contents;
}

}  // namespace salicon::ort
