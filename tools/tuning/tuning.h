#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

namespace salicon {

/// The kernel to use for one kind of group on one kind of processor.
struct TunedGroup {
  struct Candidate {
    /// Its template and its configuration.
    std::string kernel;
    double estimatedSeconds = 0;
    /// Its time over that of the first candidate, once it has been timed.
    std::optional<double> ratio;
  };

  std::string processor;
  /// The group's shapes, types and operations. It names no tensor, so equal layers share one.
  std::string group;
  /// Those of the first such group, for readers.
  std::string nodes;
  std::string kernel;
  /// In the order of their estimates, so the first is what the compiler picks by itself.
  std::vector<Candidate> candidates;

  /// Whether a compile has met such a group, and whether the kernel was among its candidates.
  bool wasMet = false;
  bool wasApplied = false;
};

/// Measured choices of kernels, which override the cost model.
struct Tuning {
  std::vector<TunedGroup> groups;
  /// For `saliconc tune`: each group with a choice is added, and marked for `indexOf`.
  bool learnsGroups = false;

  /// Makes the group's tuned kernel the one with the lowest estimate. The others stay, for a memory
  /// limit that cannot afford it.
  void revise(const Target& target, const Group& group, KernelCandidates& candidates);

  /// The group of a launch that was compiled with `learnsGroups`, if it got that group's kernel.
  static std::optional<size_t> indexOf(const Launch& launch);

  /// What a compile has had no use for, and why.
  std::vector<std::string> notesOnIgnored(std::span<const Target> targets) const;
};

}  // namespace salicon
