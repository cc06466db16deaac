#include <algorithm>

#include "ir/graph/contiguity.h"
#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"

namespace salicon {
namespace {

/// Whether it is a matrix times a few vectors, and the matrix is one that kernels read better on
/// the right: weights, which they pack there, or one that lies along M.
bool hasMatrixOnTheLeft(Value node) {
  constexpr int64_t kMostVectors = 3;
  const Contraction parts(node);
  const Value lhs = node->operands[0];
  if (parts.count(parts.n).bounds().max > kMostVectors ||
      parts.count(parts.m).bounds().max <= kMostVectors || parts.k.empty() ||
      isFromWeights(node->operands[1]) ||
      std::ranges::any_of(Viewed(lhs).views, &Node::asView<Window>)) {
    return false;
  }
  const Axes& labels = node->as<Contract>()->lhs;
  const auto rows = static_cast<int>(std::ranges::find(labels, parts.m.back()) - labels.begin());
  return isFromWeights(lhs) || liesAlong(lhs, rows);
}

}  // namespace

/// Turns a matrix times a few vectors into those vectors times the matrix, where that is faster.
Graph orientMatmuls(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    // One that is planned again keeps its sides, to share the operands that are packed for it.
    if (!node->as<Contract>() || node->foldable || selectionOf(node) != Selection() ||
        !isFloat(node->dtype()) || !hasMatrixOnTheLeft(node)) {
      return nullptr;
    }
    Contract swapped = *node->as<Contract>();
    std::swap(swapped.lhs, swapped.rhs);
    return b.graph().append(std::move(swapped), {operands[1], operands[0]}, node->type,
                            node->attributes);
  });
}

}  // namespace salicon
