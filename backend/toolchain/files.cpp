#include "backend/toolchain/files.h"

#include <fcntl.h>
#include <llvm/Support/FileSystem.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "ir/support/error.h"

namespace salicon {

namespace fs = std::filesystem;

namespace {

/// While this lives, no other process holds one for the folder. The lock is on a file of its own,
/// since NFS locks no folder and a build system may hold that lock already.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : path_(folder / ".salicon-lock") {
    while (!acquire()) close(file_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    unlink(path_.c_str());
    close(file_);
  }

 private:
  /// False if the file is one that the last holder has removed.
  bool acquire() {
    file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
    if (file_ < 0)
      refuse(ErrorCode::FileAccess, "cannot write {}: {}", path_.string(), std::strerror(errno));
    // A file system with no locks is still one to compile into.
    if (flock(file_, LOCK_EX) != 0) return true;
    struct stat held = {};
    struct stat named = {};
    return fstat(file_, &held) == 0 && lstat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

  fs::path path_;
  int file_ = -1;
};

}  // namespace

std::string readFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    refuse(ErrorCode::FileAccess, "cannot read {}: it is a folder", path.string());
  const std::ifstream stream(path, std::ios::binary);
  if (!stream)
    refuse(ErrorCode::FileAccess, "cannot read {}: {}", path.string(), std::strerror(errno));
  std::ostringstream contents;
  contents << stream.rdbuf();
  return std::move(contents).str();
}

void writeFile(const fs::path& path, std::string_view contents) {
  std::error_code ignored;  // Opening the file fails too, and says why.
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream stream(path, std::ios::binary);
  stream << contents;
  stream.close();
  if (!stream)
    refuse(ErrorCode::FileAccess, "cannot write {}: {}", path.string(), std::strerror(errno));
}

Workspace::Workspace() {
  const SignalsHeld held;
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("salicon", folder)) {
    throw Error(ErrorCode::FileAccess, "cannot make a temporary folder: {}", error.message())
        .withAdvice("set TMPDIR");
  }
  folder_.emplace(fs::absolute(folder.c_str()));
}

std::string Workspace::write(std::string_view name, std::string_view contents) const {
  std::string path = file(name);
  writeFile(path, contents);
  return path;
}

void StagedFiles::makeFolder(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder, error)) return;
  makeFolder(folder.parent_path());
  if (fs::create_directory(folder, error))
    folders_.emplace_front(folder, Temporary::Contents::Spared);
  if (error)
    refuse(ErrorCode::FileAccess, "cannot make the folder {}: {}", folder.string(),
           error.message());
}

fs::path StagedFiles::stage(const fs::path& destination) {
  const SignalsHeld held;
  std::error_code error;
  // Renaming would replace a device such as /dev/null.
  if (fs::exists(destination, error) && !fs::is_regular_file(destination, error)) {
    refuse(ErrorCode::FileAccess, "cannot write {}: it exists and is not a regular file",
           destination.string());
  }
  const fs::path folder = fs::absolute(destination).parent_path();
  makeFolder(folder);

  llvm::SmallString<32> name;
  llvm::sys::fs::createUniquePath(".salicon-%%%%%%%%%%%%", name, /*MakeAbsolute=*/false);
  fs::path temporary = folder / name.c_str();
  if (!std::ofstream(temporary)) {
    refuse(ErrorCode::FileAccess, "cannot write {}: {}", destination.string(),
           std::strerror(errno));
  }
  files_.emplace_back(temporary);
  destinations_.push_back(destination);
  return temporary;
}

void StagedFiles::commit() {
  const SignalsHeld held;
  // Two processes with the same outputs would otherwise leave some of each one's.
  std::optional<FolderLock> lock;
  if (files_.size() > 1) lock.emplace(files_.back().path().parent_path());
  for (size_t index = 0; index < files_.size(); ++index) {
    std::error_code error;
    // Weights that were private stay so.
    const fs::file_status old = fs::status(destinations_[index], error);
    if (!error) fs::permissions(files_[index].path(), old.permissions() & fs::perms::all, error);
    fs::rename(files_[index].path(), destinations_[index], error);
    if (error)
      refuse(ErrorCode::FileAccess, "cannot write {}: {}", destinations_[index].string(),
             error.message());
  }
  for (Temporary& folder : folders_) folder.keep();
}

}  // namespace salicon
