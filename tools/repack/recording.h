#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "backend/package/library.h"
#include "tools/repack/recipes.h"

namespace salicon {

/// For a library whose kernels have been generated, so that all its guards are there. `models` has
/// the file of each scope.
Recipes recipesOf(const Library& library, const WeightGuards& guards,
                  const std::map<std::string, std::filesystem::path>& models);

}  // namespace salicon
