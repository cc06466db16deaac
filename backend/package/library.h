#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "backend/common/code.h"
#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"
#include "ir/plan/plan.h"
#include "ir/plan/target.h"

namespace salicon {

/// All that goes into one library. Its bytes depend on nothing else, not even its folder.
struct Library {
  const Plan& plan;
  const Code& code;
  const Target& target;
  const Toolchain& toolchain;
  /// "FOLDER/libNAME.so", or "FOLDER/libNAME.a" for a static one.
  std::filesystem::path path;
  /// Whether the weights go in a file of their own.
  bool externalWeights = false;
  /// What `saliconc inspect` prints of it.
  std::string description;

  bool isStatic() const { return path.extension() == ".a"; }
  /// "FOLDER/NAME.h"
  std::filesystem::path headerPath() const;
  /// "FOLDER/NAME.weights"
  std::filesystem::path weightsPath() const;
  /// NAME, made into a C identifier. "model_" goes before one that could not serve as it is.
  std::string prefix() const;
  /// Those of wider types first, so that all are aligned when they follow one another.
  std::vector<const Buffer*> variables() const;
};

/// As `--target` and `--arch` spell them.
std::string_view targetName(const Target& target);
std::string archName(const Target& target);

/// Throws Error if the C interface cannot carry one of the graph's inputs or outputs.
void checkPorts(const Graph& graph);

}  // namespace salicon
