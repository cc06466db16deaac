#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/weights.h"
#include "passes/canonical/passes.h"
#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

Value simplifyView(Builder& b, const ViewStep& step, Value source) {
  const Value original = source->operands.empty() ? nullptr : source->operands[0];
  if (std::holds_alternative<Reshape>(step) && source->asView<Reshape>()) {
    return b.view(original, step);
  }
  if (std::holds_alternative<Broadcast>(step) && source->asView<Broadcast>()) {
    return b.view(original, step);
  }
  if (const auto* outer = std::get_if<Permute>(&step); outer && source->asView<Permute>()) {
    Axes order;
    for (int axis : outer->order) order.push_back(source->asView<Permute>()->order[axis]);
    return b.permute(original, std::move(order));
  }
  if (const auto* outer = std::get_if<Slice>(&step)) {
    // A variant's dimensions may leave it the whole.
    if (*outer == Slice{outer->axis, 0, source->shape()[outer->axis]}) return source;
    if (const auto* inner = source->asView<Slice>(); inner && inner->axis == outer->axis) {
      return b.slice(original, outer->axis, inner->start + outer->start * inner->step, outer->count,
                     outer->step * inner->step);
    }
  }
  return nullptr;
}

/// Whether a Select is `y == x ? x : y`, where y is a Max or a Min.
bool onlySteersGradient(const std::vector<Value>& in) {
  const bool isExtreme = in[2]->isMap(Opcode::Max) || in[2]->isMap(Opcode::Min);
  return isExtreme && in[0]->isMap(Opcode::Equal) && in[0]->operands == std::vector{in[2], in[1]};
}

Value simplifyArithmetic(Builder& b, Value node, const std::vector<Value>& in) {
  switch (node->as<Map>()->opcode) {
    case Opcode::Cast:
      if (in[0]->isMap(Opcode::Cast)) {
        const Value original = in[0]->operands[0];
        // The way back to F8E5M2 makes an infinity finite.
        if (original->dtype() == node->dtype() && node->dtype() != DType::F8E5M2 &&
            holdsEveryValueOf(in[0]->dtype(), original->dtype())) {
          return original;
        }
      }
      return nullptr;
    case Opcode::Mul:
      if (fixedUniformValue(in[0]) == 1) return in[1];
      [[fallthrough]];
    case Opcode::Div:
      return fixedUniformValue(in[1]) == 1 ? in[0] : nullptr;
    case Opcode::Pow:
      if (isUniformly(in[1], 1)) return in[0];
      if (isUniformly(in[1], 0.5)) return b.map(Opcode::Sqrt, {in[0]});
      if (isUniformly(in[1], 2)) return b.mul(in[0], in[0]);
      return isUniformly(in[1], 3) ? b.mul(b.mul(in[0], in[0]), in[0]) : nullptr;
    case Opcode::Select: {
      if (onlySteersGradient(in)) return in[2];
      const std::optional<double> condition = uniformValue(in[0]);
      return condition ? in[*condition != 0 ? 1 : 2] : nullptr;
    }
    default:
      return nullptr;
  }
}

/// `f(broadcast(x), broadcast(y))` is `broadcast(f(x, y))`.
Value mapBeforeBroadcast(Builder& b, Value node, std::vector<Value> in) {
  if (!std::ranges::all_of(in, &Node::asView<Broadcast>)) return nullptr;
  for (Value& operand : in) operand = operand->operands[0];
  return b.broadcast(b.mapLike(node, std::move(in)), node->shape());
}

/// Checks each element once, rather than each of its copies, if it is sure to have one.
Value checkBeforeBroadcast(Builder& b, Value node, const std::vector<Value>& in) {
  if (!std::ranges::all_of(in, &Node::asView<Broadcast>)) return nullptr;
  const Value value = in[1]->operands[0];
  if (in[0]->operands[0]->shape() != value->shape()) return nullptr;
  for (int axis = 0; axis < node->rank(); ++axis) {
    const Expr extent = node->shape()[axis];
    if (value->shape()[axis] != extent && extent.bounds().min < 1) return nullptr;
  }
  const Value checked =
      b.graph().append(node->op, {in[0]->operands[0], value}, value->type, node->attributes);
  return b.broadcast(checked, node->shape());
}

/// Looks rows up in a quantised table before they are dequantised, rather than after all are.
Value gatherBeforeMap(Builder& b, Value table, Value indices, int axis) {
  if (!table->as<Map>() || table->foldable) return b.gather(table, indices, axis);
  std::vector<Value> rows = table->operands;
  for (Value& operand : rows) operand = gatherBeforeMap(b, operand, indices, axis);
  return b.mapLike(table, std::move(rows));
}

Value simplifyNode(Builder& b, Value node, const std::vector<Value>& operands) {
  if (node->hasBodies()) return nullptr;
  if (!operands.empty() && isStatic(node->shape()) && elementCount(node->shape()) == 0) {
    return b.constant(Tensor(node->dtype(), toExtents(node->shape())));
  }
  if (const auto* view = node->as<View>()) return simplifyView(b, view->step, operands[0]);
  if (node->as<Gather>() && maxBytes(node->type) < maxBytes(operands[0]->type) &&
      isFromWeights(operands[0])) {
    return gatherBeforeMap(b, operands[0], operands[1], node->as<Gather>()->axis);
  }
  if (node->as<Check>()) return checkBeforeBroadcast(b, node, operands);
  if (node->as<Map>()) {
    const Value simpler = simplifyArithmetic(b, node, operands);
    return simpler ? simpler : mapBeforeBroadcast(b, node, operands);
  }
  return nullptr;
}

}  // namespace

Graph simplify(const Graph& graph) { return rewrite(graph, simplifyNode); }

Graph simplifyKeepingSlopes(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) {
    const bool steers = node->isMap(Opcode::Select) && onlySteersGradient(operands);
    return steers ? nullptr : simplifyNode(b, node, operands);
  });
}

}  // namespace salicon
