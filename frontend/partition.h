#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "frontend/boundary/import_options.h"

namespace salicon {

/// Nodes go by their positions in the model's graph.
struct ModelParts {
  /// No path leaves a part and comes back to it.
  std::vector<std::vector<int>> parts;
  /// Why the others are in none.
  std::vector<std::string> reasons;
};

/// The largest parts of a model that pass a trial import, for a host that runs the rest itself. The
/// model's nodes are in order, and it declares the type of each tensor that may enter a part. Of
/// `given` only the bounds count, and a name among them that the model lacks is refused.
ModelParts partitionModel(const std::filesystem::path& path, const ImportOptions& given);

}  // namespace salicon
