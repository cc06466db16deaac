#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/plan/plan.h"
#include "ir/plan/run_size.h"

namespace salicon {

using KernelCandidates = std::vector<KernelCandidate>;

/// A group for which kernels are wanted.
struct KernelRequest {
  const Group& group;
  /// Null until its values have their places in memory. From then on a candidate may need nothing.
  const Plan* plan = nullptr;
  const Launch* launch = nullptr;
  /// For a size class: the run to be fast at, and the kernel of the largest runs. A candidate must
  /// need the same of the operands as that, and be right for any run that its guard admits.
  RunSize size;
  const KernelCandidate* beside = nullptr;
  /// The graph has growing state, so that most runs are of one token.
  bool decodes = false;
  /// See Launch. Such a kernel has no tensor map, and is not persistent.
  bool isPerSequence = false;
};

/// What the passes ask of a back end. It answers from shapes and the target's description, and runs
/// no trials. Left as it is, it has one template, which takes no composite and needs nothing.
struct TargetHooks {
  /// Every way that it has to compute the group.
  std::function<KernelCandidates(const KernelRequest&)> candidates = [](const KernelRequest& it) {
    const bool isComposite = it.group.anchor && it.group.anchor->as<Composite>();
    return isComposite ? KernelCandidates()
                       : KernelCandidates{{.kernelTemplate = "any", .isFallback = true}};
  };
  /// For a convolution by Winograd's algorithm, the results in a tile along each spatial axis, with
  /// 1 where an axis is convolved directly. Empty where that algorithm does not pay.
  std::function<std::vector<int64_t>(Value convolution)> winogradTile = [](Value) {
    return std::vector<int64_t>();
  };
  /// Whether an integer Contract gains from operands of U8 and I8, with no zero points in them.
  std::function<bool(Value contract)> multipliesBytes = [](Value) { return false; };
  /// Whether it converts F8E4M3FN and F8E5M2, and multiplies the former where it would bytes.
  bool hasFloat8 = false;
  /// Whether matmuls of one operand with several weights are better done as one.
  bool mergesMatmuls = false;
  /// Whether launches cost so much that a decoder's run of one token needs a plan of its own.
  bool plansOneToken = false;
  /// Whether its candidates depend on a request's size.
  bool hasSizeClasses = false;
  /// Whether it can run a loop without the host, if the plan has a LoopCounter for it.
  bool countsLoops = false;
  /// Whether it has so many threads that a Scatter's updates are worth sorting by their indices.
  bool groupsScatters = false;
  /// If positive, a Sort that no template takes is done in runs of this length, which are merged.
  int64_t sortedRun = 0;
  /// The multiple of channels in which it reads an image, given what the operands may be rounded
  /// to.
  std::function<int64_t(Value convolution, DType operandType)> channelsTogether = [](Value, DType) {
    return 1;
  };
  /// If set: a call of another library that could do a placed launch's work.
  std::function<std::optional<ExternalCall>(const Plan&, const Launch&)> externalCall;
};

}  // namespace salicon
