#pragma once

#include <string>
#include <vector>

#include "ir/plan/target.h"

namespace salicon {

/// `--target`, `--arch` and `--nvcc`, as given.
struct TargetRequest {
  std::string target = "auto";
  std::vector<std::string> archs;
  std::string nvcc;
};

struct ChosenTarget {
  Target target;
  /// Why this one, for the summary.
  std::string reason;
};

/// Throws a usage error if the flags contradict each other or name no known architecture.
ChosenTarget chooseTarget(const TargetRequest& request);

/// The machines that a library runs on.
struct Reach {
  std::string machines;
  /// The flag that adds more, or nothing if none does.
  std::string widening;
};

/// `cudaVersion` is that of the toolkit, as in Toolchain.
Reach reachOf(const Target& target, int cudaVersion);

}  // namespace salicon
