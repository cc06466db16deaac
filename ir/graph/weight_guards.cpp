#include "ir/graph/weight_guards.h"

#include <algorithm>

#include "ir/graph/parameters.h"

namespace salicon {

WeightGuards* guardsOf(Value value) {
  return value->isReplaceable ? replaceableSourceOf(value).guards.get() : nullptr;
}

WeightGuards* guardsOf(const Graph& graph) {
  const auto found = std::ranges::find_if(graph.nodes(), &Node::isReplaceable);
  return found == graph.nodes().end() ? nullptr : guardsOf(*found);
}

void pin(Value value) {
  if (WeightGuards* guards = guardsOf(value)) {
    for (std::string& name : parametersOf(RecipeRecorder().record(value))) {
      if (std::ranges::count(guards->pinned, name) == 0) guards->pinned.push_back(std::move(name));
    }
  }
}

}  // namespace salicon
