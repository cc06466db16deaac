#include <algorithm>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/weights.h"

namespace salicon {
namespace {

constexpr int64_t kShortestSplitK = 1 << 15;
constexpr int64_t kShortestPart = 512;
constexpr int64_t kWantedParts = 512;
/// More results than this are tiles enough, or tiles that a GPU's kernels split themselves.
constexpr int64_t kMostSplitResults = 256;
/// The rest of an open K may be empty, and so takes a kernel without tiles.
constexpr int64_t kMostResultsOfOpenK = 8;

class MatmulInParts {
 public:
  MatmulInParts(Builder& b, Value node, const std::vector<Value>& operands)
      : b_(b), node_(node), operands_(operands), label_(Contraction(node).k.back()) {}

  Value build(Expr extent) {
    const int64_t length = std::max(kShortestPart, extent.bounds().max / kWantedParts / 64 * 64);
    const Expr parts = floorDiv(extent, length);
    Value total = b_.reduce(Opcode::Add, multiply(0, parts, length), {0});
    if (const Expr rest = mod(extent, length); rest != 0) {
      total = b_.add(total, b_.reshape(multiply(parts * length, 1, rest), node_->shape()));
    }
    return b_.cast(total, node_->dtype());
  }

 private:
  /// The products of `parts` pieces of K from `first` on, along a new first axis.
  Value multiply(Expr first, Expr parts, Expr length) {
    const Contract& contract = *node_->as<Contract>();
    const auto cut = [&](Value operand, Axes labels) {
      const auto axis = static_cast<int>(std::ranges::find(labels, label_) - labels.begin());
      Shape shape = operand->shape();
      shape[axis] = length;
      shape.insert(shape.begin() + axis, parts);
      for (int& label : labels) ++label;
      labels.insert(labels.begin() + axis, 0);
      operand = b_.slice(b_.cast(operand, contract.accumulator), axis, first, parts * length);
      return std::pair(b_.reshape(operand, shape), labels);
    };
    const auto [lhs, lhsLabels] = cut(operands_[0], contract.lhs);
    const auto [rhs, rhsLabels] = cut(operands_[1], contract.rhs);
    return b_.contract(lhs, lhsLabels, rhs, rhsLabels, node_->rank() + 1);
  }

  Builder& b_;
  Value node_;
  const std::vector<Value>& operands_;
  int label_;
};

}  // namespace

/// Cuts the K of a deep matmul with few results into a batch of parts, which run in parallel.
Graph splitMatmuls(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (!node->as<Contract>() || !isFloat(node->dtype()) ||
        std::ranges::any_of(node->operands, isFromWeights)) {
      return nullptr;
    }
    const Contraction parts(node);
    if (parts.k.size() != 1) return nullptr;
    const Expr extent = parts.extents[parts.k[0]];
    const int64_t mostResults = extent.isConstant() ? kMostSplitResults : kMostResultsOfOpenK;
    if (extent.bounds().max < kShortestSplitK ||
        elementCount(node->shape()).bounds().max > mostResults) {
      return nullptr;
    }
    return MatmulInParts(b, node, operands).build(extent);
  });
}

}  // namespace salicon
