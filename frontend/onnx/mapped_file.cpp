#include "frontend/onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "ir/support/error.h"

namespace salicon::frontend {

namespace {

/// A pipe, as a shell's `<(...)` makes, cannot be mapped. Nor can it be read twice, so its bytes
/// are kept for the next entry or command that imports the model.
MappedFile readPipe(const std::filesystem::path& path) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, MappedFile> pipes;
  const std::lock_guard lock(mutex);
  MappedFile& file = pipes[path];
  if (file.data) return file;
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const auto bytes = std::make_shared<std::string>(std::move(contents).str());
  file = {{bytes, reinterpret_cast<const std::byte*>(bytes->data())}, bytes->size()};
  return file;
}

}  // namespace

MappedFile mapFile(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_fifo(path, error)) return readPipe(path);
  const size_t size = std::filesystem::file_size(path, error);
  if (error) refuse(ErrorCode::FileAccess, "cannot read {}: {}", path.string(), error.message());
  if (size == 0) return {};

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    refuse(ErrorCode::FileAccess, "cannot read {}: {}", path.string(), std::strerror(errno));
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int reason = errno;
  close(descriptor);
  if (address == MAP_FAILED)
    refuse(ErrorCode::FileAccess, "cannot read {}: {}", path.string(), std::strerror(reason));

  const auto unmap = [address, size](const std::byte*) { munmap(address, size); };
  return {{static_cast<const std::byte*>(address), unmap}, size};
}

}  // namespace salicon::frontend
