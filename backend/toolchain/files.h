#pragma once

#include <deque>
#include <filesystem>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/toolchain/temporary.h"

// Files that do not outlive a failure. Every function here throws Error if the system refuses.
namespace salicon {

std::string readFile(const std::filesystem::path& path);
/// Makes the folders above the file, too.
void writeFile(const std::filesystem::path& path, std::string_view contents);

/// A private folder for intermediate files, removed with them when this is destroyed.
class Workspace {
 public:
  Workspace();

  const std::filesystem::path& folder() const { return folder_->path(); }
  /// The path for a file of this name.
  std::string file(std::string_view name) const { return folder() / name; }
  std::string write(std::string_view name, std::string_view contents) const;
  /// Leaves the folder for the user to look at.
  void keep() { folder_->keep(); }

 private:
  std::optional<Temporary> folder_;
};

/// Outputs that appear together or not at all. Each is written beside its destination and renamed
/// onto it, so a process that has the old file mapped keeps running. What is not committed is
/// removed.
class StagedFiles {
 public:
  /// Returns the path of an empty file, which `commit` turns into `destination`.
  std::filesystem::path stage(const std::filesystem::path& destination);
  void commit();

 private:
  void makeFolder(const std::filesystem::path& folder);

  /// The folders that had to be made, innermost first. They outlast the files in them.
  std::forward_list<Temporary> folders_;
  std::deque<Temporary> files_;
  std::vector<std::filesystem::path> destinations_;
};

}  // namespace salicon
