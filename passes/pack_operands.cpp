#include <algorithm>

#include "ir/contraction.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {
namespace {

/// The operand's axes in the order of the given labels, after those of extent 1.
Axes axesInOrder(const Axes& operandLabels, std::initializer_list<Axes> groups) {
  Axes order;
  for (const Axes& labels : groups) {
    for (int label : labels) {
      order.push_back(std::ranges::find(operandLabels, label) - operandLabels.begin());
    }
  }
  for (int axis = 0; axis < std::ssize(operandLabels); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.insert(order.begin(), axis);
  }
  return order;
}

Value storeAs(Builder& b, Value value, DType dtype) {
  return b.cast(b.stored(b.cast(value, dtype)), value->dtype());
}

/// Stores a [batch, columns, depth] value in whole panels, and returns a view of it as it was.
Value storeInPanels(Builder& b, Value matrices, const Panel& panel, DType dtype) {
  const Shape& shape = matrices->shape();
  const Expr across = ceilDiv(shape[1], panel.columns);
  const Expr deep = ceilDiv(shape[2], panel.depth);
  const Shape padded{shape[0], across * panel.columns, deep * panel.depth};
  const Axes swapMiddle{0, 1, 3, 2, 4};

  Value value = b.pad(matrices, {0, 0, 0}, {0, padded[1] - shape[1], padded[2] - shape[2]});
  value = b.reshape(value, {shape[0], across, panel.columns, deep, panel.depth});
  value = b.permute(storeAs(b, b.permute(value, swapMiddle), dtype), swapMiddle);
  return b.slice(b.slice(b.reshape(value, padded), 1, 0, shape[1]), 2, 0, shape[2]);
}

Value pack(Builder& b, Value node, Value operand) {
  const Contract& contract = *node->as<Contract>();
  const Contraction parts(node);
  const std::optional<Panel>& panel = contract.choice.panel;
  // Without panels, put innermost the axis that the general schedule vectorises.
  const Axes order = !panel && parts.isBatchInnermost()
                         ? axesInOrder(contract.rhs, {parts.columns, parts.depth, parts.batch})
                         : axesInOrder(contract.rhs, {parts.batch, parts.columns, parts.depth});
  // Quantised weights stay as narrow as they came, and widen in registers.
  const DType dtype = std::ranges::min(contract.factor, originalType(operand), {}, bytesOf);
  const Value ordered = b.permute(operand, order);
  Value packed = nullptr;
  if (panel) {
    const Value matrices = b.reshape(
        ordered, {parts.count(parts.batch), parts.count(parts.columns), parts.count(parts.depth)});
    packed = b.reshape(storeInPanels(b, matrices, *panel, dtype), ordered->shape());
  } else {
    packed = storeAs(b, ordered, dtype);
  }
  return b.permute(packed, inversePermutation(order));
}

/// The same views of a stored copy of the padded image, or null if there is no padding.
Value withStoredPadding(Builder& b, Value value) {
  if (value->asView<Pad>()) return b.stored(value);
  const Value source = value->as<View>() ? withStoredPadding(b, value->operands[0]) : nullptr;
  return source ? b.copy(value, {source}) : nullptr;
}

/// Vector tiles test for padding outside their loop over channels, which must be long to hide that.
bool readsPaddingSlowly(Value node) {
  constexpr int64_t kFewestChannels = 8;
  const Contraction parts(node);
  const Contract& contract = *node->as<Contract>();
  return contract.choice.schedule == Schedule::VectorTiles &&
         parts.extents[std::ranges::max(contract.lhs)].bounds().max < kFewestChannels;
}

}  // namespace

Graph packOperands(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* contract = node->as<Contract>();
    if (!contract || node->foldable) return nullptr;
    // Only panels repay a copy at run time.
    if (!contract->choice.panel && !node->operands[1]->foldable) return nullptr;
    const Value padded = readsPaddingSlowly(node) ? withStoredPadding(b, operands[0]) : nullptr;
    return b.copy(node, {padded ? padded : operands[0], pack(b, node, operands[1])});
  });
}

}  // namespace salicon
