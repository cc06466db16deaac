#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/plan/target.h"

namespace salicon {

/// `--target`, `--arch`, `--nvcc` and `--host`, as given.
struct TargetRequest {
  std::string target = "auto";
  std::vector<std::string> archs;
  std::string nvcc;
  std::string host;
};

struct ChosenTarget {
  /// One for each plan, all of one kind. A machine takes the last that it can run.
  std::vector<Target> targets;
  /// Why these, for the summary.
  std::string reason;
};

/// Throws a usage error if the flags contradict each other or name no known architecture.
ChosenTarget chooseTarget(const TargetRequest& request);

/// Of CPU targets, the one whose plan this machine takes.
const Target& targetOfThisProcessor(std::span<const Target> targets);

/// The machines that a library runs on.
struct Reach {
  std::string machines;
  /// The flag that adds more, or nothing if none does.
  std::string widening;
};

/// `cudaVersion` is that of the toolkit, as in Toolchain.
Reach reachOf(std::span<const Target> targets, int cudaVersion);

}  // namespace salicon
