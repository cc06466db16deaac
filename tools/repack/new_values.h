#pragma once

#include <filesystem>

#include "tools/repack/recipes.h"

namespace salicon {

/// The values that files give a library's parameters. Each method throws Error, with a tensor's
/// name, if its file does not fit.
class NewValues {
 public:
  explicit NewValues(const Recipes& recipes) : recipes_(recipes) {}

  /// A later file's values take the place of an earlier one's.
  void addModel(const std::filesystem::path& path);
  void addCheckpoint(const std::filesystem::path& path);

  /// Null if no file has it.
  const Tensor* find(const std::string& parameter) const;
  /// Whether a file gives it another value than it was compiled with.
  bool isChanged(const std::string& parameter) const { return changed_.contains(parameter); }
  const std::set<std::string>& changed() const { return changed_; }
  /// In quotes, as its file names it.
  std::string nameOf(const std::string& parameter) const;

 private:
  void set(const std::string& parameter, const std::string& nameInFile, const Tensor& value);
  const Recipes::Model& modelLike(const ModelStructure& structure);

  const Recipes& recipes_;
  std::map<std::string, std::pair<std::string, Tensor>> values_;
  std::set<std::string> changed_;
  std::set<const Recipes::Model*> matched_;
};

}  // namespace salicon
