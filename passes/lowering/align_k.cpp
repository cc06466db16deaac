#include <algorithm>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "passes/passes.h"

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

/// Whether an operand is read from memory that cannot be given the factor's type.
bool hasAnotherType(Value operand, DType factor, const Uses& uses) {
  for (Value value = operand;; value = value->operands[0]) {
    if (value->operands.empty() || value->as<Result>() || value->as<Scatter>() || value->foldable ||
        uses.isOutput(value)) {
      return value->dtype() != factor;
    }
    if (!value->as<View>() && !widens(value)) return false;
  }
}

/// Vector tiles test for padding outside their innermost loop, which must be long to hide that. It
/// runs over a convolution's channels, but along the padded image itself in a filter's gradient.
bool testsPaddingOften(Value node, const Contraction& parts) {
  constexpr int64_t kFewestChannels = 8;
  const Axes& labels = node->as<Contract>()->lhs;
  const auto innermost = std::ranges::max_element(labels);
  if (parts.extents[*innermost].bounds().max < kFewestChannels) return true;
  Coordinates position = anyPosition(node->operands[0]->shape());
  const Expr term = position[innermost - labels.begin()];
  for (Value view : Viewed(node->operands[0]).views) {
    const auto [coordinates, inside] =
        sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position);
    if (inside.dependsOn(term)) return true;
    position = coordinates;
  }
  return false;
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
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* contract = node->as<Contract>();
    if (!contract || contract->config.schedule == Schedule::General) return nullptr;
    const Contraction parts(node);
    const bool inVectorTiles = contract->config.schedule == Schedule::VectorTiles;
    const int64_t together = contract->config.alignmentOfK;
    if (together == 1) {
      const Value padded = inVectorTiles && testsPaddingOften(node, parts)
                               ? withStoredPadding(b, operands[0])
                               : nullptr;
      return padded ? b.copy(node, {padded, operands[1]}) : nullptr;
    }

    const int label = parts.k.back();
    const Expr extra = ceilDiv(parts.extents[label], together) * together - parts.extents[label];
    // Vector tiles would convert an element again for each panel.
    const bool converts =
        inVectorTiles && hasAnotherType(node->operands[0], contract->operandType, uses);
    if (extra == 0 && !converts) return nullptr;
    const auto axisIn = [&](const Axes& labels) {
      return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
    };
    const Value aligned = b.copy(
        node, {storedAlong(b, operands[0], axisIn(contract->lhs), extra, contract->operandType),
               b.padAxis(operands[1], axisIn(contract->rhs), 0, extra)});
    // The tiles were chosen for a shorter depth.
    Contract retiled = *contract;
    retiled.config = hooks.choose(aligned);
    return b.graph().append(std::move(retiled), aligned->operands, node->type, node->origin);
  });
}

}  // namespace salicon
