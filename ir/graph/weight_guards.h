#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

// With `--weights replaceable`, a library must be right for other values of its parameters. So a
// pass either treats a replaceable value as unknown, or leaves a guard that says what it relied on.
namespace salicon {

enum class WeightProperty : uint8_t {
  /// All its bits.
  Zero,
  Finite,
  /// Each of its I8 elements is from -64 to 64.
  SevenBits,
  /// See QuadSums.
  SmallQuadSums,
  /// Of two values.
  Equal,
};

struct WeightTest {
  WeightProperty property;
  /// For SmallQuadSums.
  int64_t stride = 0;
};

/// What one compile has relied on. Each of its replaceable constants points to this.
struct WeightGuards {
  struct Guard {
    WeightTest test;
    std::vector<Recipe> values;
  };

  /// The parameters whose very values have been read, as the inputs of recipes name them.
  std::vector<std::string> pinned;
  /// By a text that tells them apart.
  std::map<std::string, Guard> guards;
};

/// Null unless the value is replaceable, or unless the graph has one that is.
WeightGuards* guardsOf(Value value);
WeightGuards* guardsOf(const Graph& graph);

/// Forbids replacing the parameters that a foldable value follows from. For a weaker guard, see
/// ir/eval/weight_properties.h.
void pin(Value value);

}  // namespace salicon
