#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "backend/common/code.h"
#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"
#include "ir/plan/plan.h"
#include "ir/plan/target.h"
#include "ir/support/digest.h"

namespace salicon {

/// What a library does on one family of processors.
struct TargetPlan {
  Target target;
  Plan plan;
  Code code;
};

/// What a model and a context hold on the target.
struct Memory {
  int64_t weights = 0;
  int64_t variables = 0;
  int64_t arena = 0;
  int64_t state = 0;
  int64_t staging = 0;
  /// A context's share, and all of it.
  int64_t context = 0;
  int64_t total = 0;
};

/// Each figure is the most that any of the plans needs.
Memory memoryOf(std::span<const TargetPlan> plans);

/// All that goes into one library. Its bytes depend on nothing else, not even its folder.
struct Library {
  /// A machine takes the last that it can run. All have the same entries, ports and variables.
  std::span<const TargetPlan> plans;
  const Toolchain& toolchain;
  /// "FOLDER/libNAME.so", or "FOLDER/libNAME.a" for a static one.
  std::filesystem::path path;
  /// Whether the weights go in a file of their own.
  bool externalWeights = false;
  /// What `saliconc inspect` prints of it.
  std::string description;
  /// Tells the model from others, whatever it was compiled for. A saved slot has it too.
  uint64_t modelDigest = 0;
  /// As in runtime/core/tables.h.
  std::string checkpointMetadata;
  /// What `saliconc repack` needs. It is empty unless the weights are replaceable.
  std::string recipes;

  const std::vector<EntryPlan>& entries() const { return plans.front().plan.entries; }
  std::vector<Target> targets() const;
  bool isCuda() const { return std::holds_alternative<CudaTarget>(plans.front().target); }
  bool isStatic() const { return path.extension() == ".a"; }
  uint64_t recipesDigest() const { return recipes.empty() ? 0 : digestOf(recipes); }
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
std::string_view targetName(const Library& library);
std::string archName(const Target& target);
std::string archName(std::span<const Target> targets);

/// Throws Error if the C interface cannot carry one of the graph's inputs or outputs.
void checkPorts(const Graph& graph);

}  // namespace salicon
