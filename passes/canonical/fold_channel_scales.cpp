#include "ir/eval/weight_properties.h"
#include "ir/graph/rewrite.h"
#include "passes/canonical/passes.h"
#include "passes/precision/sensitivity.h"

namespace salicon {
namespace {

/// For a constant that varies only along an image's channels, its values before the broadcast.
Value perChannel(Value value) {
  if (value->asView<Broadcast>()) value = value->operands[0];
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (axis != 1 && value->shape()[axis] != 1) return nullptr;
  }
  return value->foldable ? value : nullptr;
}

bool hasConstantFilters(Value value) {
  return value->asComposite<Convolution>() && value->operands[1]->foldable &&
         isFloat(value->dtype());
}

/// A convolution plus an optional per-channel bias.
struct Layer {
  Value convolution = nullptr;
  Value bias = nullptr;
};

Value scaled(Builder& b, const Layer& layer, Value scale) {
  const Value filters = layer.convolution->operands[1];
  Shape perFilter(filters->rank(), 1);
  perFilter[0] = scale->shape()[1];
  const Value convolution = b.copy(
      layer.convolution,
      {layer.convolution->operands[0], b.mul(filters, b.reshape(scale, std::move(perFilter)))});
  return layer.bias ? b.add(convolution, b.mul(layer.bias, scale)) : convolution;
}

Value absorb(Builder& b, const Layer& layer, Opcode opcode, Value constant) {
  if (opcode == Opcode::Add || opcode == Opcode::Sub) {
    const Value shift = opcode == Opcode::Sub ? b.map(Opcode::Neg, {constant}) : constant;
    return b.add(layer.convolution, layer.bias ? b.add(layer.bias, shift) : shift);
  }
  if (opcode != Opcode::Mul && opcode != Opcode::Div) return nullptr;
  const Value scale = opcode == Opcode::Div ? b.div(1.0, constant) : constant;
  return relyOn({WeightProperty::Finite}, {scale}) ? scaled(b, layer, scale) : nullptr;
}

Graph foldExceptIn(const std::set<Value>& sensitive, const Graph& graph) {
  const Uses uses(graph);
  // The nodes whose replacement is a convolution, or an Add of one and its bias.
  ValueMap<bool> isLayer(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->hasBodies()) {
      const auto inBody = [&](const Graph& body) { return foldExceptIn(sensitive, body); };
      return b.graph().append(withBodies(node->op, inBody), operands, node->type, node->attributes);
    }
    isLayer[node] = hasConstantFilters(node) && !sensitive.contains(node);
    if (!node->as<Map>() || operands.size() != 2) return nullptr;
    const bool commutes = node->isMap(Opcode::Add) || node->isMap(Opcode::Mul);
    const int side = commutes && isLayer[node->operands[1]] ? 1 : 0;
    if (!isLayer[node->operands[side]] || !uses.hasOneUser(node->operands[side])) return nullptr;
    const Value constant = perChannel(operands[1 - side]);
    if (!constant) return nullptr;

    const Value before = operands[side];
    const Layer layer = before->as<Composite>()
                            ? Layer{before}
                            : Layer{before->operands[0], perChannel(before->operands[1])};
    const Value result = absorb(b, layer, node->as<Map>()->opcode, constant);
    isLayer[node] = result != nullptr;
    return result;
  });
}

}  // namespace

// A count of nine divided by 9 is 1, and a sum of nine ninths need not be.
Graph foldChannelScales(const Graph& graph) {
  return foldExceptIn(findRoundingSensitive(graph), graph);
}

}  // namespace salicon
