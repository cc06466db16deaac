#include "passes/quantization/fp16_range.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "passes/fusion/passes.h"

namespace salicon {
namespace {

bool isLayer(Value node) { return node && (node->as<Contract>() || node->as<Composite>()); }

/// What layers read, and what their kernels store.
std::vector<Value> narrowedValues(const Graph& graph) {
  ValueMap<bool> isNarrowed(graph);
  for (const Group& group : fuse(graph)) {
    if (!isLayer(group.anchor)) continue;
    for (Value value : group.anchor->operands) isNarrowed[value] = true;
    for (Value value : group.results) isNarrowed[value] = true;
  }
  std::vector<Value> values;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(values), [&](Value node) {
    return isNarrowed[node] && node->dtype() == DType::F32 && !node->foldable;
  });
  return values;
}

}  // namespace

Graph withMagnitudes(const Graph& graph) {
  constexpr double kHighestMask = -1e8;
  Graph result = copyOf(graph);
  Builder b(result);
  for (Value value : narrowedValues(graph)) {
    const Value twin = result.nodes()[value->id];
    b.setAttributes(value->attributes);
    const Value sizes =
        b.select(b.less(kHighestMask, twin), b.map(Opcode::Abs, {twin}), b.scalar(DType::F32, 0));
    result.addOutput(fmt::format("largest#{}", result.outputs().size()),
                     b.reduce(Opcode::Max, sizes, allAxes(twin->rank())));
  }
  return result;
}

Graph keepOutOfRangeInFp32(const Graph& graph, std::span<const double> magnitudes,
                           std::vector<Origin>& kept) {
  // Other inputs may give four times as much. Below the least, most elements are subnormal.
  constexpr double kMost = 65504.0 / 4;
  constexpr double kLeast = 0x1p-13;
  ValueMap<bool> isOutOfRange(graph);
  for (size_t i = 0; Value value : narrowedValues(graph)) {
    const double largest = magnitudes[i++];
    isOutOfRange[value] = largest > kMost || (largest > 0 && largest < kLeast);
  }
  return copyOf(graph, [&](Value node, Op&, Attributes& attributes) {
    const bool readsOne =
        isLayer(node) &&
        std::ranges::any_of(node->operands, [&](Value it) -> bool { return isOutOfRange[it]; });
    if (!isOutOfRange[node] && !readsOne) return;
    attributes.keepsFp32 = true;
    if (std::ranges::count(kept, node->origin()) == 0) kept.push_back(node->origin());
  });
}

}  // namespace salicon
