#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace salicon {

enum class Region : uint8_t { Input, Output, Weights, Arena };

/// Offsets in the weights and the arena are multiples of this, as their own addresses must be.
inline constexpr int64_t kBufferAlignment = 128;

struct Buffer {
  /// The ONNX tensor or node that it holds.
  std::string name;
  Region region = Region::Arena;
  /// The element type in memory, which `--precision` may make narrower than the value's.
  TensorType type;
  /// The axes from outermost in memory to innermost. Row-major for inputs and outputs.
  Axes order;
  /// Bytes into the weights or the arena; for an input or an output, its position in the graph's.
  int64_t offset = 0;
  /// At the upper bounds of the dimensions.
  int64_t bytes = 0;
  /// The steps between which an arena buffer is alive, inclusive.
  int firstStep = 0;
  int lastStep = 0;
  /// The contents of a weight.
  Tensor contents;
};

/// An index into Plan::buffers.
using BufferId = int;

/// The nodes that one kernel computes.
///
/// The anchor is the Contract, Reduce or Concat whose loops shape the kernel; a group of Maps and
/// Views alone has none. Everything between the anchor and the results is the epilogue, and holds
/// only Maps and invertible Views. Everything between memory and those is read on the fly.
struct Group {
  Value anchor = nullptr;
  /// The values written to memory. All have one shape.
  std::vector<Value> results;
  /// The values read from memory.
  std::vector<Value> sources;
  /// The values computed, in the graph's order.
  std::vector<Value> nodes;
};

/// One kernel launch.
struct Step {
  Group group;
  /// The kernel's pointer arguments: a buffer for each source, one for each result, and then the
  /// status word if the group holds a Check.
  std::vector<BufferId> arguments;
};

/// The ONNX nodes that a group was made from, each once.
std::vector<Origin> originsOf(const Group& group);

/// Everything that a run does and all the memory that it touches.
struct Plan {
  /// Has the inputs, the outputs, the dimensions and the requirements on them.
  Graph graph;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  /// The graph's Check nodes. One that fails writes its position plus 1 to the status word, an I32
  /// in the arena that the runtime clears before a run. There is no word if there are no checks.
  std::vector<Value> checks;
  std::optional<BufferId> statusWord;

  int64_t weightsBytes = 0;
  int64_t arenaBytes = 0;
  /// The largest sum of buffers alive at once: no placement can do better.
  int64_t arenaLowerBoundBytes = 0;
};

}  // namespace salicon
