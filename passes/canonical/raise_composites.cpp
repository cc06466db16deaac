#include "passes/canonical/passes.h"
#include "passes/patterns/pattern.h"

namespace salicon {

Graph raiseComposites(const Graph& graph) {
  const Graph inner = replaceMatches(
      graph, {matchSoftmax, matchNormalization, matchFoldedNormalization, matchGelu});
  return replaceMatches(inner, {matchAttention});
}

}  // namespace salicon
