#include <algorithm>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"
#include "passes/selection/passes.h"

namespace salicon {
namespace {

/// The axis of a Reshape's source that `axis` of its result merely renames.
std::optional<int> keptAxis(Value reshape, int axis) {
  const Shape& source = reshape->operands[0]->shape();
  for (int each = 0; each < std::ssize(source); ++each) {
    if (source[each] == reshape->shape()[axis] &&
        elementCount(std::span(source).subspan(each)) ==
            elementCount(std::span(reshape->shape()).subspan(axis))) {
      return each;
    }
  }
  return std::nullopt;
}

/// `value` with `extra` zeros after `axis`, as a view of a copy that has that axis innermost. The
/// copy is made before the windows, which would repeat its elements.
Value storedAlong(Builder& b, Value value, int axis, Expr extra, DType dtype) {
  const auto* window = value->asView<Window>();
  if (window && axis != window->axis && axis != value->rank() - 1) {
    return b.view(storedAlong(b, value->operands[0], axis, extra, dtype), *window);
  }
  if (const auto kept = value->asView<Reshape>() ? keptAxis(value, axis) : std::nullopt) {
    Shape shape = value->shape();
    shape[axis] = shape[axis] + extra;
    return b.reshape(storedAlong(b, value->operands[0], *kept, extra, dtype), shape);
  }
  const Axes order = movingAxis(value->rank(), axis, value->rank() - 1);
  const Value copy =
      b.materialize(b.cast(b.permute(b.padAxis(value, axis, 0, extra), order), dtype));
  return b.permute(b.cast(copy, value->dtype()), inversePermutation(order));
}

/// Whether an operand is read from memory that cannot be given that type.
bool hasAnotherType(Value operand, DType dtype, const Uses& uses) {
  for (Value value = operand;; value = value->operands[0]) {
    if (value->operands.empty() || value->as<Result>() || value->as<Scatter>() || value->foldable ||
        uses.isOutput(value)) {
      return value->dtype() != dtype;
    }
    if (!value->as<View>() && !widens(value)) return false;
  }
}

/// The same views of a stored copy of the padded image, or null if there is no padding.
Value withStoredPadding(Builder& b, Value value) {
  if (value->asView<Pad>()) return b.materialize(value);
  const Value source = value->as<View>() ? withStoredPadding(b, value->operands[0]) : nullptr;
  return source ? b.copy(value, {source}) : nullptr;
}

}  // namespace

Graph alignK(const Graph& graph, const TargetHooks& hooks) {
  const Uses uses(graph);
  bool isReopened = false;
  Graph result =
      rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
        const auto* contract = node->as<Contract>();
        if (!contract) return nullptr;
        const OperandNeeds needs = needsOf(node, 0);
        if (needs.storesPadding) {
          const Value padded = withStoredPadding(b, operands[0]);
          return padded ? b.copy(node, {padded, operands[1]}) : nullptr;
        }
        if (needs.alignmentOfK == 1) return nullptr;

        const Contraction parts(node);
        const int label = parts.k.back();
        const Expr extent = parts.extents[label];
        const Expr extra = ceilDiv(extent, needs.alignmentOfK) * needs.alignmentOfK - extent;
        const DType storage = needs.storage.value_or(contract->operandType);
        const bool converts =
            needs.convertsOnce && hasAnotherType(node->operands[0], storage, uses);
        if (extra == 0 && !converts) return nullptr;
        const auto axisIn = [&](const Axes& labels) {
          return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
        };
        // The tiles were chosen for a shorter K.
        Contract aligned = *contract;
        aligned.selection = contract->selection.reopened();
        isReopened = true;
        return b.graph().append(std::move(aligned),
                                {storedAlong(b, operands[0], axisIn(contract->lhs), extra, storage),
                                 b.padAxis(operands[1], axisIn(contract->rhs), 0, extra)},
                                node->type, node->attributes);
      });
  return isReopened ? selectKernels(result, hooks) : std::move(result);
}

}  // namespace salicon
