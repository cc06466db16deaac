#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "ir/plan/plan.h"
#include "tools/compiler/training.h"
#include "tools/options/dimensions.h"
#include "tools/options/targets.h"

namespace salicon {

struct CompileOptions {
  std::string entry = "main";
  std::filesystem::path model;
  std::filesystem::path library;
  ImportOptions import;
  TrainingOptions training;
  TargetRequest target;
  Precision precision = Precision::Model;
  /// Each `--assume`, and each `--tune-for`.
  std::vector<std::string> assumptions;
  std::vector<NamedValues> variants;
  /// The most that `totalBytes` may be.
  std::optional<int64_t> memoryLimit;
  bool externalWeights = false;
  bool offersToCudnn = false;
  /// Each of these two is written unless it is empty.
  std::filesystem::path report;
  std::filesystem::path sourceFolder;
  /// What to do with the graph after each stage. It is printed to standard error.
  bool verifyStages = false;
  bool printStages = false;
  /// Each `--entry`, with the same flags for the library as a whole.
  std::vector<CompileOptions> entries;
};

/// The plan that `compile` makes for a library of one entry, which does not train.
Plan planModel(const CompileOptions& options, const Target& target);

/// Runs every stage and writes the outputs, and returns the summary.
/// If it throws, no library, header, weights or report has been written or replaced.
std::string compile(const CompileOptions& options);

}  // namespace salicon
