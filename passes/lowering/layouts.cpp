// A layout is a property of a buffer, not a transpose in the graph: readers and writers turn
// logical coordinates into offsets, so no operator has a channels-last twin.
#include <algorithm>
#include <optional>
#include <ranges>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/support/overloaded.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

using Axis = std::optional<int>;

Axis lastLongAxis(const Shape& shape) {
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (shape[axis] != 1) return axis;
  }
  return std::nullopt;
}

/// Which axes of a view's result move which axes of its source.
class AxisRelation {
 public:
  explicit AxisRelation(Value view)
      : position_(anyPosition(view->shape())),
        source_(sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position_)
                    .coordinates) {}

  Axis toSource(int resultAxis) const {
    for (int axis = static_cast<int>(source_.size()); axis-- > 0;) {
      if (source_[axis].dependsOn(position_[resultAxis])) return axis;
    }
    return std::nullopt;
  }

  Axis toResult(int sourceAxis) const {
    for (int axis = static_cast<int>(position_.size()); axis-- > 0;) {
      if (source_[sourceAxis].dependsOn(position_[axis])) return axis;
    }
    return std::nullopt;
  }

 private:
  Coordinates position_;
  Coordinates source_;
};

/// For values that a contraction or a composite reads, through views alone, the axis that it reads
/// along.
ValueMap<Axis> findWantedAxes(const Graph& graph) {
  ValueMap<Axis> wanted(graph);
  for (Value node : graph.nodes() | std::views::reverse) {
    if (const auto* contract = node->as<Contract>();
        contract && !needsOf(node, 0).innermost && !needsOf(node, 0).panel) {
      const Contraction parts(node);
      const bool alongBatch = !needsOf(node, 1).panel && parts.isBatchInnermost();
      const Axes& labels = alongBatch ? parts.batch : parts.k;
      if (!labels.empty()) {
        wanted[node->operands[0]] =
            std::ranges::find(contract->lhs, labels.back()) - contract->lhs.begin();
      }
    }
    if (node->as<Contract>() || node->as<Composite>()) {
      for (size_t i = 0; Value operand : node->operands) {
        const Axis axis = needsOf(node, i++).innermost;
        if (axis && operand->shape()[*axis] != 1) wanted[operand] = axis;
      }
    } else if (node->as<View>() && wanted[node]) {
      if (const Axis axis = AxisRelation(node).toSource(*wanted[node])) {
        wanted[node->operands[0]] = axis;
      }
    }
  }
  return wanted;
}

/// The axis along which a node computes fastest, given the same of its operands.
Axis naturalAxis(Value node, const ValueMap<Axis>& innermost) {
  const Axis first = node->operands.empty() ? Axis() : innermost[node->operands[0]];
  return std::visit(
      Overloaded{
          [&](const Contract& contract) {
            const Axis read = needsOf(node, 0).innermost;
            const bool isKept = read && contract.lhs[*read] < node->rank();
            return isKept ? Axis(contract.lhs[*read]) : lastLongAxis(node->shape());
          },
          [&](const Composite&) { return lastLongAxis(node->shape()); },
          [&](const Stack&) { return first ? Axis(*first + 1) : Axis(); },
          [&](const View&) {
            // A broadcast can be read along any axis, and so prefers none.
            return first && !node->asView<Broadcast>() ? AxisRelation(node).toResult(*first)
                                                       : Axis();
          },
          [&](const Reduce& reduce) -> Axis {
            if (!first || contains(reduce.axes, *first)) return std::nullopt;
            return *first - (std::ranges::lower_bound(reduce.axes, *first) - reduce.axes.begin());
          },
          [&](const Gather& gather) -> Axis {
            if (!first || *first < gather.axis) return first;
            const int moved = *first + node->operands[1]->rank() - 1;
            return moved >= gather.axis ? Axis(moved) : std::nullopt;
          },
          [&](const auto&) -> Axis {
            for (Value operand : node->operands) {
              if (innermost[operand]) return innermost[operand];
            }
            return std::nullopt;
          },
      },
      node->op);
}

Axes withInnermost(int rank, Axis innermost) {
  return innermost ? movingAxis(rank, *innermost, rank - 1) : allAxes(rank);
}

}  // namespace

/// Copies an input into the layout that a contraction wants, where it has enough channels to gain.
Graph transposeInputs(const Graph& graph) {
  constexpr int64_t kFewestChannels = 8;
  const ValueMap<Axis> wanted = findWantedAxes(graph);
  const Uses uses(graph);
  // A loop's iteration copies only the part of an input that it reads.
  const auto movesAlong = [](Value node) {
    return node->asView<Slice>() && !node->asView<Slice>()->start.isConstant();
  };
  const auto isReadInParts = [&](Value node) {
    return node->as<Input>() && std::ranges::all_of(uses.users(node), movesAlong);
  };
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const Axis axis = wanted[node];
    const bool isGiven = node->as<Input>() ? !isReadInParts(node)
                                           : movesAlong(node) && isReadInParts(node->operands[0]);
    if (!isGiven || !axis || axis == lastLongAxis(node->shape()) ||
        node->shape()[*axis].bounds().max < kFewestChannels) {
      return nullptr;
    }
    const Axes order = withInnermost(node->rank(), axis);
    const Value input = b.copy(node, operands);
    if (node->as<Input>()) b.setOrigin({"Input", node->as<Input>()->name});
    return b.permute(b.materialize(b.permute(input, order)), inversePermutation(order));
  });
}

ValueMap<Axes> chooseLayouts(const Graph& graph) {
  const Uses uses(graph);
  const ValueMap<Axis> wanted = findWantedAxes(graph);
  ValueMap<Axis> innermost(graph);
  ValueMap<Axes> layouts(graph);
  for (Value node : graph.nodes()) {
    const bool isRowMajor = node->operands.empty() || node->as<Materialize>() ||
                            node->as<Custom>() || node->hasBodies() || uses.isOutput(node);
    // The consumer's layout wins: it reads each element many times, and the producer writes it
    // once.
    if (!isRowMajor) innermost[node] = wanted[node] ? wanted[node] : naturalAxis(node, innermost);
    layouts[node] = withInnermost(node->rank(), innermost[node]);
  }
  return layouts;
}

}  // namespace salicon
