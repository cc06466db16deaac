#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/plan/upper_bounds.h"

namespace salicon {

enum class Region : uint8_t { Input, Output, Weights, Arena, State, Variables };

/// Offsets in a region are multiples of this, as its own address must be.
inline constexpr int64_t kBufferAlignment = 128;

struct Buffer {
  /// The ONNX tensor or node that it holds.
  std::string name;
  Region region = Region::Arena;
  /// The element type in memory, which `--precision` may make narrower than the value's.
  TensorType type;
  /// The axes from outermost in memory to innermost. Row-major for inputs and outputs.
  Axes order;
  /// Bytes into its region. For an input or an output, its position among those that are not state.
  int64_t offset = 0;
  /// At the upper bounds of the dimensions.
  int64_t bytes = 0;
  /// The steps between which an arena buffer is alive, inclusive.
  int firstStep = 0;
  int lastStep = 0;
  /// The contents of a weight, or what a variable starts as if that is not zeros.
  Tensor contents;
  /// For state: it has no elements after a reset, which therefore need not zero it.
  bool startsEmpty = false;
};

/// An index into Plan::buffers.
using BufferId = int;

/// Where a value is: a box within a buffer. The value's axes are the last ones of the frame.
struct Placement {
  BufferId buffer = -1;
  /// The shape that the buffer is laid out for, and where in it the box starts.
  Shape frame;
  Coordinates origin;
  bool operator==(const Placement&) const = default;
};

/// The nodes that one kernel computes.
///
/// The anchor is the Contract, Reduce, Scan, Scatter, Concat or Composite whose loops shape the
/// kernel; a group of Maps and Views alone has none. Everything between the anchor and the results
/// is the epilogue, and holds only Maps and invertible Views and slices from 0. Everything between
/// memory and those is read on the fly.
struct Group {
  Value anchor = nullptr;
  /// The values written to memory. All have one shape.
  std::vector<Value> results;
  /// The values read from memory.
  std::vector<Value> sources;
  /// The values computed, in the graph's order.
  std::vector<Value> nodes;
};

/// The ONNX nodes that a group was made from, each once.
std::vector<Origin> originsOf(const Group& group);

struct Launch {
  Group group;
  /// The kernel's pointer arguments: one for each source, one for each result, the partial sums
  /// and the arrival counters of a Contract with split-K, and then the status word if the
  /// group holds a Check.
  std::vector<Placement> arguments;
};

/// Waits for an I64 scalar, and gives its value to a symbol. A value outside the symbol's bounds
/// ends the run.
struct ReadScalar {
  Expr symbol;
  Placement from;
  Origin origin;
};

/// Skips the next `steps` steps unless the condition holds.
struct IfStep {
  Expr condition;
  int steps = 0;
};

/// Runs the next `steps` steps `tripCount` times, with `index` counting from 0. Before each
/// iteration it waits for `condition`, a Bool scalar, and stops if that is false.
struct LoopStep {
  Expr index;
  Expr tripCount;
  std::optional<Placement> condition;
  int steps = 0;
};

/// A ShapeGuard that does not hold ends the run.
using Step = std::variant<Launch, ReadScalar, ShapeGuard, IfStep, LoopStep>;

/// An input or an output that is not state, as a library's caller sees it.
struct Port {
  std::string name;
  TensorType type;
  bool isInput = false;
};

/// The inputs, then the outputs.
std::vector<Port> portsOf(const Graph& graph);

/// Everything that a run does and all the memory that it touches.
struct Plan {
  /// Has the inputs, the outputs, the state and the dimensions. The shape guards that it has at
  /// its start are checked before any step; all others are steps.
  Graph graph;
  /// As the model declares them. For one of a sub-byte type, the graph has the bytes that pack it.
  std::vector<Port> ports;
  /// The same graph with some dimensions fixed. Their steps are under an IfStep each.
  std::vector<Graph> variants;
  /// The graph's dimensions, then the symbols that steps bind.
  std::vector<Expr> symbols;
  /// What sizes can be, given `--assume`.
  UpperBounds bounds;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  /// The Check nodes. One that fails writes its position plus 1 to the status word, an I32 in the
  /// arena that the runtime clears before a run. There is no word if there are no checks.
  std::vector<Value> checks;
  std::optional<BufferId> statusWord;

  int64_t weightsBytes = 0;
  int64_t arenaBytes = 0;
  /// The largest sum of buffers alive at once: no placement can do better.
  int64_t arenaLowerBoundBytes = 0;

  /// A context's state. A reset must zero the first `zeroedStateBytes`: what lies after them starts
  /// empty. Then it writes the context's seed to `seed`, if there is one.
  int64_t stateBytes = 0;
  int64_t zeroedStateBytes = 0;
  std::optional<BufferId> seed;

  /// A model's variables. The first `initialBytes` start as their contents, and the rest as zeros.
  int64_t variablesBytes = 0;
  int64_t initialBytes = 0;

  /// In elements from the start of the placement's buffer.
  Expr offsetOf(const Placement& placement, const Coordinates& position = {}) const;
};

}  // namespace salicon
