#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Every function here throws std::system_error if the system refuses.
namespace salicon::ort {

/// It has no name, so nothing else can change it, and it lasts until the last process that has it
/// lets go.
class UnnamedFile {
 public:
  UnnamedFile();
  UnnamedFile(const UnnamedFile&) = delete;
  UnnamedFile& operator=(const UnnamedFile&) = delete;
  ~UnnamedFile();

  /// Returns where the bytes start, which is a multiple of `alignment`.
  int64_t append(std::string_view bytes, int64_t alignment = 1);
  int descriptor() const { return descriptor_; }
  /// By which this process opens it again.
  std::filesystem::path path() const;

 private:
  int descriptor_;
  int64_t size_ = 0;
};

/// A private folder, which is removed with its files.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string contentsOf(const std::filesystem::path& path);

}  // namespace salicon::ort
