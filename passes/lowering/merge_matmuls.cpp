// Queries, keys and values are three matmuls of one operand. As one, they read it once, take one
// launch, and have three times the tiles to fill a device with.
#include <algorithm>
#include <map>

#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

/// A matmul whose columns are its last axis, and the bias that is then added to them.
struct Layer {
  Value matmul = nullptr;
  Value bias = nullptr;
  Value result = nullptr;
};

/// The vector that a value repeats along all but its last axis, or null.
Value asColumnVector(Value value) {
  const Value source = value->asView<Broadcast>() ? value->operands[0] : value;
  return source->foldable && elementCount(source->shape()) == value->shape().back() &&
                 source->shape().back() == value->shape().back()
             ? source
             : nullptr;
}

/// Whether only anchors read it, through views. Then it is stored as it is, merged or not.
bool endsItsKernel(Value value, const Uses& uses) {
  if (uses.isOutput(value)) return false;
  if (!uses.hasOneUser(value)) {
    return std::ranges::any_of(uses.users(value), [](Value user) { return !user->as<Map>(); });
  }
  const Value user = uses.users(value).front();
  return user->as<View>() ? endsItsKernel(user, uses) : !user->as<Map>() && !user->hasBodies();
}

std::optional<Layer> asLayer(Value node, const Uses& uses) {
  if (!node->as<Contract>() || node->foldable || !node->operands[1]->foldable) return std::nullopt;
  const Contraction parts(node);
  if (parts.n != Axes{node->rank() - 1} || !parts.batch.empty()) return std::nullopt;
  Layer layer{.matmul = node, .result = node};
  if (uses.hasOneUser(node) && uses.users(node).front()->isMap(Opcode::Add)) {
    layer.result = uses.users(node).front();
    layer.bias = asColumnVector(layer.result->operands[layer.result->operands[0] == node ? 1 : 0]);
    if (!layer.bias) return std::nullopt;
  }
  return endsItsKernel(layer.result, uses) ? std::optional(layer) : std::nullopt;
}

/// Of two layers that read the same operand.
bool areAlike(const Layer& first, const Layer& second) {
  return first.matmul->op == second.matmul->op &&
         first.matmul->attributes.keepsFp32 == second.matmul->attributes.keepsFp32;
}

/// A constant computation again, since the original may come later in the graph.
Value copyConstant(Builder& b, Value value, std::map<Value, Value>& copies) {
  if (copies.contains(value)) return copies[value];
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) operand = copyConstant(b, operand, copies);
  return copies[value] = b.copy(value, std::move(operands));
}

Value buildMerged(Builder& b, const std::vector<Layer>& layers, Value lhs) {
  const Value first = layers.front().matmul;
  const Contract& contract = *first->as<Contract>();
  std::map<Value, Value> copies;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Layer& layer : layers) {
    const Shape columns{layer.matmul->shape().back()};
    weights.push_back(copyConstant(b, layer.matmul->operands[1], copies));
    biases.push_back(layer.bias ? b.reshape(copyConstant(b, layer.bias, copies), columns)
                                : b.broadcast(b.scalar(first->dtype(), -0.0), columns));
  }
  const auto axis = std::ranges::find(contract.rhs, first->rank() - 1) - contract.rhs.begin();
  const Value matmul = b.contract(lhs, contract.lhs, b.concat(weights, static_cast<int>(axis)),
                                  contract.rhs, first->rank());
  return std::ranges::any_of(layers, &Layer::bias) ? b.add(matmul, b.concat(biases, 0)) : matmul;
}

}  // namespace

/// Does the matmuls of one operand with several constant weights as one, of which each is then a
/// slice. Skips a matmul whose epilogue would no longer fuse.
Graph mergeMatmuls(const Graph& graph) {
  struct Family {
    std::vector<Layer> layers;
    Value merged = nullptr;
  };
  const Uses uses(graph);
  std::vector<Family> families;
  ValueMap<int> familyOf(graph, -1);
  ValueMap<std::vector<int>> familiesReading(graph);
  for (Value node : graph.nodes()) {
    const std::optional<Layer> layer = isFloat(node->dtype()) ? asLayer(node, uses) : std::nullopt;
    if (!layer) continue;
    std::vector<int>& candidates = familiesReading[node->operands[0]];
    auto family = std::ranges::find_if(
        candidates, [&](int other) { return areAlike(families[other].layers.front(), *layer); });
    if (family == candidates.end()) {
      family = candidates.insert(family, static_cast<int>(families.size()));
      families.emplace_back();
    }
    families[*family].layers.push_back(*layer);
    familyOf[layer->matmul] = familyOf[layer->result] = *family;
  }

  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (familyOf[node] < 0 || families[familyOf[node]].layers.size() < 2) return nullptr;
    auto& [layers, merged] = families[familyOf[node]];
    if (!merged) merged = buildMerged(b, layers, operands[0]);
    Expr start = 0;
    for (const Layer& layer : layers) {
      const Expr columns = layer.result->shape().back();
      if (layer.result == node) return b.slice(merged, node->rank() - 1, start, columns);
      start = start + columns;
    }
    return nullptr;
  });
}

}  // namespace salicon
