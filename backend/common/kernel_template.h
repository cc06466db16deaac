#pragma once

#include <span>
#include <string_view>

#include "backend/common/lowering.h"
#include "ir/plan/target_hooks.h"
#include "ir/support/error.h"

namespace salicon {

/// A family of kernels. Each target lists its own in kernels/templates.def.
template <typename Machine>
struct KernelTemplate {
  /// In reports and in generated source.
  std::string_view name;
  /// None if it cannot take the group, or would not beat the fallback. It need not set a
  /// candidate's template, nor an estimate that the roofline and the utilization would give.
  KernelCandidates (*candidates)(const KernelRequest&, const Machine&);
  /// Builds the kernel of one of those candidates.
  void (*lower)(Lowering&, const Config&, const Machine&);
};

/// The last one is the fallback.
template <typename Machine>
using KernelTemplates = std::span<const KernelTemplate<Machine>* const>;

/// What a target does in a second at its best.
struct Roofline {
  double flops = 1;
  double bytes = 1;
  /// The seconds that any kernel takes.
  double latency = 0;

  /// To read the group's sources, do its arithmetic and write its results.
  double secondsFor(const Group& group, double utilization) const;
  /// For the arithmetic that is fused with its matmul.
  double secondsBesideMatmul(const Group& group) const;
};

/// Those of a kernel that reads each operand along its last axis.
Needs alongLastAxes(Value anchor);

/// The one candidate of a fallback, for any group but a composite's. It asks nothing of the passes.
KernelCandidates fallbackCandidates(const Group& group);

template <typename Machine>
KernelCandidates candidatesFrom(KernelTemplates<Machine> templates, const KernelRequest& request,
                                const Machine& machine, const Roofline& roofline) {
  KernelCandidates all;
  for (const KernelTemplate<Machine>* each : templates) {
    for (KernelCandidate& candidate : each->candidates(request, machine)) {
      candidate.kernelTemplate = each->name;
      candidate.isFallback = each == templates.back();
      if (candidate.estimatedSeconds == 0) {
        candidate.estimatedSeconds = roofline.secondsFor(request.group, candidate.utilization);
      }
      all.push_back(std::move(candidate));
    }
  }
  return all;
}

template <typename Machine>
void lowerWith(KernelTemplates<Machine> templates, Lowering& lowering,
               const KernelCandidate& candidate, const Machine& machine) {
  for (const KernelTemplate<Machine>* each : templates) {
    if (each->name == candidate.kernelTemplate)
      return each->lower(lowering, candidate.config, machine);
  }
  internalError("the target has no template called " + candidate.kernelTemplate);
}

}  // namespace salicon
