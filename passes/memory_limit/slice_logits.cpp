#include "passes/memory_limit/slice_logits.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "passes/memory_limit/tiled_region.h"

namespace salicon {
namespace {

constexpr int64_t kBytesOfLogitsSlice = 32 << 20;
/// Each slice reads the layer's weights, which takes as long as multiplying far fewer rows.
constexpr int64_t kFewestRowsOfLogits = 128;

/// The last node that reads what is made of the softmax element by element. It takes the gradient
/// by the logits to the layer's input or to its weights.
int lastReaderOfWide(const Graph& graph, Value softmax) {
  ValueMap<bool> isWide(graph);
  isWide[softmax] = true;
  int last = softmax->id;
  for (Value node : std::span(graph.nodes()).subspan(softmax->id)) {
    if (std::ranges::none_of(node->operands, [&](Value in) -> bool { return isWide[in]; }))
      continue;
    isWide[node] = node->as<Map>() || node->as<View>();
    last = node->id;
  }
  return last;
}

/// The matmul that gives the logits, before any bias, scale or cap.
Value layerBefore(Value logits) {
  if (logits->as<Contract>()) return logits;
  if (!logits->as<Map>() && !logits->asView<Reshape>() && !logits->asView<Slice>()) return nullptr;
  for (Value operand : logits->operands) {
    if (const Value layer = layerBefore(operand)) return layer;
  }
  return nullptr;
}

}  // namespace

Graph sliceLogits(const Graph& step) {
  for (Value node : step.nodes() | std::views::reverse) {
    const auto* softmax = node->asComposite<Softmax>();
    if (!softmax || !softmax->logarithm || softmax->axis != node->rank() - 1) continue;
    const Value layer = layerBefore(node->operands[0]);
    if (!layer || layer->rank() < 2 || maxBytes(layer->type) <= kBytesOfLogitsSlice) continue;
    const auto rows = std::span(layer->shape()).first(layer->rank() - 1);
    const auto longest =
        std::ranges::max_element(rows, {}, [](Expr it) { return it.bounds().max; });
    const int64_t slices = std::min((maxBytes(layer->type) - 1) / kBytesOfLogitsSlice + 1,
                                    elementCount(rows).bounds().max / kFewestRowsOfLogits);
    const std::optional<TiledRegion> region =
        findTiledRegion(step, layer, static_cast<int>(longest - rows.begin()),
                        {layer->id, lastReaderOfWide(step, node)});
    const auto isWhole = [&](Value result) { return result->shape() == layer->shape(); };
    if (slices < 2 || !region || std::ranges::any_of(region->results, isWhole)) continue;
    // The trades of `--memory-limit` are numbered from 1.
    return tileRegion(step, *region, (region->extent().bounds().max - 1) / slices + 1, 0);
  }
  return copyOf(step);
}

}  // namespace salicon
