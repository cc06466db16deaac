#include "frontend/boundary/cache_type.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/weights.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// A cache's elements, and their scales if it has any.
using Parts = std::vector<Value>;

Parts rounded(Builder& b, Value rows, DType dtype) {
  // A key's few large features spoil only their own block.
  constexpr int64_t kBlock = 32;
  constexpr double kLargestCode = 127;
  if (isFloat(dtype)) return {b.cast(rows, dtype)};
  Shape shape = rows->shape();
  const Expr block = isMultipleOf(shape.back(), kBlock) ? kBlock : shape.back();
  shape.back() = floorDiv(shape.back(), block);
  shape.push_back(block);
  const Value blocks = b.reshape(b.cast(rows, DType::F32), shape);
  const Value largest =
      b.reduce(Opcode::Max, b.map(Opcode::Abs, {blocks}), {rows->rank()}, /*keepAxes=*/true);
  const Value scales = b.div(largest, kLargestCode);
  const Value codes = b.cast(b.map(Opcode::Round, {b.div(blocks, scales)}), dtype);
  shape.pop_back();
  return {b.reshape(codes, rows->shape()), b.reshape(scales, shape)};
}

Value restored(Builder& b, const Parts& parts, DType dtype) {
  if (parts.size() == 1) return b.cast(parts[0], dtype);
  const Expr features = parts[0]->shape().back();
  const int64_t block = features.value() / parts[1]->shape().back().value();
  const Value scales = repeatBlocks(b, parts[1], parts[1]->rank() - 1, block, features);
  return b.cast(b.mul(b.cast(parts[0], DType::F32), scales), dtype);
}

void requireRetypable(const Graph& graph, Value old, Value next, DType dtype) {
  const Expr features = old->shape().back();
  if (isFloat(old->dtype()) && appendsToState(graph, next) &&
      (isFloat(dtype) || features.constant().value_or(0) > 0)) {
    return;
  }
  refuse(ErrorCode::OptionMismatch,
         "--cache needs '{}' to be rows of floats that a run appends to, and it is {}",
         old->as<Input>()->name, toString(old->type));
}

}  // namespace

// Not a rewrite, which keeps the types of inputs.
Graph retypeCache(const Graph& graph, Expr length, DType dtype) {
  ValueMap<bool> isCache(graph);
  for (const auto& [name, next, replaces] : graph.outputs()) {
    const Value old = replaces ? graph.inputs()[*replaces] : nullptr;
    if (!old || std::ranges::count(old->shape(), length) == 0) continue;
    requireRetypable(graph, old, next, dtype);
    isCache[old] = isCache[next] = true;
  }

  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  ValueMap<Parts> parts(graph);
  for (Value node : graph.nodes()) {
    b.setAttributes(node->attributes);
    if (!isCache[node]) {
      parts[node] = {twins[node] = b.copy(node, twinsOf(node->operands, twins))};
      continue;
    }
    if (const auto* input = node->as<Input>()) {
      Graph scratch;
      Builder dry(scratch);
      for (Value part : rounded(dry, dry.input("", node->type), dtype))
        parts[node].push_back(
            b.input(input->name + (parts[node].empty() ? "" : ".scales"), part->type));
    } else {
      const int axis = node->as<Concat>()->axis;
      const Parts added = rounded(
          b, b.concat(twinsOf({node->operands.begin() + 1, node->operands.end()}, twins), axis),
          dtype);
      for (size_t i = 0; i < added.size(); ++i)
        parts[node].push_back(b.concat({parts[node->operands[0]][i], added[i]}, axis));
    }
    twins[node] = restored(b, parts[node], node->dtype());
  }
  copyShapeGuards(graph, result);
  for (const auto& [name, value, replaces] : graph.outputs()) {
    if (!replaces) result.addOutput(name, twins[value]);
    for (size_t i = 0; replaces && i < parts[value].size(); ++i) {
      const auto old = std::ranges::find(result.inputs(), parts[graph.inputs()[*replaces]][i]);
      result.addOutput(name + (i == 0 ? "" : ".scales"), parts[value][i],
                       static_cast<int>(old - result.inputs().begin()));
    }
  }
  return result;
}

}  // namespace salicon::frontend
