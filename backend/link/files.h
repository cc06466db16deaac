#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Files that do not outlive a failure. Every function here throws Error if the system refuses.
namespace salicon {

std::string readFile(const std::filesystem::path& path);
/// Makes the folders above the file, too.
void writeFile(const std::filesystem::path& path, std::string_view contents);

/// A private folder for intermediate files, removed with them when this is destroyed.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const std::filesystem::path& folder() const { return folder_; }
  /// The path for a file of this name, which is removed even if a signal ends the process.
  std::string file(std::string_view name) const;
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path folder_;
};

/// Outputs that appear together or not at all. Each is written beside its destination and renamed
/// onto it, so a process that has the old file mapped keeps running.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  /// Removes what was not committed.
  ~StagedFiles();

  /// Returns the path of an empty file, which `commit` turns into `destination`.
  std::filesystem::path stage(const std::filesystem::path& destination);
  void commit();

 private:
  struct File {
    std::filesystem::path temporary;
    std::filesystem::path destination;
  };

  void makeFolder(const std::filesystem::path& folder);

  std::vector<File> files_;
  /// The folders that had to be made, outermost first.
  std::vector<std::filesystem::path> folders_;
};

}  // namespace salicon
