#pragma once

#include <filesystem>
#include <span>

#include "tools/repack/recipes.h"

namespace salicon {

/// The values that files give a library's parameters. A file that does not fit is refused, with a
/// tensor's name.
class NewValues {
 public:
  explicit NewValues(const Recipes& recipes) : recipes_(recipes) {}

  /// "FILE", or "NAME=FILE" for one of the library's several models. A later source's values take
  /// the place of an earlier one's.
  void add(const std::string& source);

  /// Null if no file has it.
  const Tensor* find(const std::string& parameter) const;
  /// Whether a file gives it another value than it was compiled with.
  bool isChanged(const std::string& parameter) const { return changed_.contains(parameter); }
  const std::set<std::string>& changed() const { return changed_; }
  /// In quotes, as its file names it.
  std::string nameOf(const std::string& parameter) const;

 private:
  using Models = std::span<const Recipes::Model>;

  void addModel(const std::filesystem::path& path, Models candidates);
  void addCheckpoint(const std::filesystem::path& path, Models candidates);
  void set(const std::string& parameter, const std::string& nameInFile, const Tensor& value);

  const Recipes& recipes_;
  std::map<std::string, std::pair<std::string, Tensor>> values_;
  std::set<std::string> changed_;
};

}  // namespace salicon
