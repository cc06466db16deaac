#include "ir/graph/selection.h"

namespace salicon {

std::string toString(const KernelCandidate& candidate) {
  std::string text = candidate.kernelTemplate;
  if (!candidate.config.settings.empty()) text += " " + toString(candidate.config);
  if (candidate.guard != always()) text += " if " + toString(candidate.guard);
  return text;
}

}  // namespace salicon
