#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/import.h"
#include "ir/plan/plan.h"
#include "ir/support/diagnostic.h"
#include "passes/quantization/quantize.h"
#include "tools/compiler/calibration.h"
#include "tools/compiler/training.h"
#include "tools/options/dimensions.h"
#include "tools/options/targets.h"
#include "tools/tuning/tuning.h"

namespace salicon {

/// What one function of a library computes.
struct EntryOptions {
  /// Letters, digits and underscores. No other entry has it.
  std::string name = "main";
  /// Empty for the source that `compile` is given.
  std::filesystem::path model;
  ImportOptions import;
  TrainingOptions training;
  /// Conditions on the dimensions, in the syntax of `parseAssumption`.
  std::vector<std::string> assumptions;
  /// The shapes that get kernels of their own.
  std::vector<NamedValues> variants;
};

/// Replaceable weights are external too.
enum class WeightsStorage : uint8_t { Embedded, External, Replaceable };

struct CompileOptions {
  /// "FOLDER/libNAME.so", or "FOLDER/libNAME.a" for a static one.
  std::filesystem::path library;
  std::vector<EntryOptions> entries = std::vector<EntryOptions>(1);
  TargetRequest target;
  Precision precision = Precision::Model;
  std::optional<QuantizeOptions> quantize;
  /// May be null. It serves one model, with one set of these options.
  std::shared_ptr<Calibration> calibration;
  /// The most that `totalBytes` may be.
  std::optional<int64_t> memoryLimit;
  WeightsStorage weights = WeightsStorage::Embedded;
  bool callsCudnn = false;
  bool hasSizeClasses = true;
  /// May be null. A compile notes in it which of its groups it has met.
  std::shared_ptr<Tuning> tuning;
  /// Each of these two is written unless it is empty.
  std::filesystem::path report;
  std::filesystem::path sourceFolder;
  /// How these options were asked for, which the library records after its target. A path among
  /// them would make its bytes depend on the folder.
  std::vector<OptionValue> recorded;

  /// Stops once the library is planned, and gives an artifact with no files.
  bool isDryRun = false;
  /// Runs a verifier after each pass.
  bool verifyPasses = false;
  /// Each of these may be null. The first is called with the program after each pass, and the
  /// second as each long step begins, with words for it such as "linking".
  std::function<void(std::string_view pass, AnyForm program)> afterPass;
  std::function<void(std::string_view step)> onProgress;
};

}  // namespace salicon
