#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "backend/package/library.h"
#include "frontend/boundary/import_options.h"
#include "tools/repack/recipes.h"

namespace salicon {

/// See Recipes::Model.
struct ModelFile {
  std::string name;
  std::string scope;
  std::filesystem::path path;
};

/// For a library whose kernels have been generated, so that all its guards are there.
Recipes recipesOf(const Library& library, const ImportOptions& options,
                  std::span<const ModelFile> models);

}  // namespace salicon
