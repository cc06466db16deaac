#include <algorithm>

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

/// The terms must fall by this factor to repay a kernel and a buffer for each axis.
constexpr double kLeastSaving = 2.5;

/// Whether the windows, the last applied first, have far fewer terms one at a time.
bool gainsFromSeparating(const std::vector<Window>& windows) {
  double together = 1;
  double apart = 0;
  // Along the axes that are still to be reduced, a pass has a stride's worth more results.
  for (double results = 1; const Window& window : windows) {
    together *= static_cast<double>(window.size);
    apart += static_cast<double>(window.size) * results;
    results *= static_cast<double>(window.stride);
  }
  return together >= kLeastSaving * apart;
}

}  // namespace

/// Pools large windows that overlap along one axis at a time: 13 x 13 terms become 13 and 13.
Graph separateWindows(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* reduce = node->as<Reduce>();
    // Its axes ascend, so they are the last ones.
    if (!reduce || node->foldable || reduce->axes.empty() || reduce->axes.front() != node->rank())
      return nullptr;
    Value value = operands[0];
    std::vector<Window> windows;
    for (; value->rank() > node->rank(); value = value->operands[0]) {
      const auto* window = value->asView<Window>();
      if (!window || window->axis >= node->rank()) return nullptr;
      windows.push_back(*window);
    }
    if (windows.size() < 2 || !gainsFromSeparating(windows)) return nullptr;

    value = b.cast(value, reduce->accumulator);
    std::ranges::reverse(windows);
    for (const Window& window : windows)
      value = b.reduce(reduce->combiner, b.view(value, window), {node->rank()});
    return b.cast(value, node->dtype());
  });
}

}  // namespace salicon
