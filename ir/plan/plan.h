#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/module.h"
#include "ir/graph/sequences.h"
#include "ir/plan/fused_graph.h"
#include "ir/plan/upper_bounds.h"

namespace salicon {

enum class Region : uint8_t { Input, Output, Weights, Arena, State, Variables };

std::string_view nameOf(Region region);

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
  /// For a weight: its Constant, which tells the parameters that it was made from.
  Value constant = nullptr;
  /// For what is per sequence (see sequences.h): `bytes` holds so many, one for each slot.
  int64_t copies = 1;

  int64_t bytesOfACopy() const { return bytes / copies; }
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

/// A strided tensor, as another library takes it.
struct ExternalTensor {
  /// What the function does with it: "filters".
  std::string role;
  /// Without one, planning makes a weight of the Constant that is the only node of `weight`.
  BufferId buffer = -1;
  std::shared_ptr<const Graph> weight;
  /// In elements, as are the strides.
  int64_t start = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool isWritten = false;
};

/// A function of another library, such as cuDNN, with all the memory that it touches.
struct ExternalCall {
  std::string library;
  std::vector<ExternalTensor> tensors;
  Config attributes;
  /// The workspace is the widest gap that the arena has at the step, and at least this.
  int64_t leastWorkspaceBytes = 0;
  BufferId workspace = -1;

  /// Null if it has none in this role.
  const ExternalTensor* find(std::string_view role) const;
};

/// An I64 scalar in the arena, which holds a loop's index while a GPU runs the loop by itself.
struct LoopCounter {
  Expr index;
  BufferId buffer = -1;
};

struct Launch {
  Group group;
  /// The kernel's pointer arguments: one for each source, one for each result, the workspaces
  /// that its selection needs, and then the status word if the group can fail.
  std::vector<Placement> arguments;
  /// A run takes the first whose guard holds. The last has none.
  std::vector<KernelCandidate> kernels;
  /// A call that does the same work. The kernel is its fallback, for a machine on which it is
  /// missing, refused or slower.
  std::optional<ExternalCall> external;
  /// Those of the loops around it. The kernel takes their pointers after its arguments.
  std::vector<LoopCounter> counters;
  /// One grid runs the kernel for each sequence. It takes the plan's sequence table last.
  bool isPerSequence = false;
};

/// Waits for an I64 scalar, and gives its value to a symbol. A value outside the symbol's bounds
/// ends the run.
struct ReadScalar {
  Expr symbol;
  Placement from;
  Origin origin;
  /// The value is proved to be within those bounds.
  bool isWithinBounds = false;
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
  /// See Loop.
  std::optional<int> trade;
  /// See LoopCounter.
  std::optional<BufferId> counter;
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

/// An entry's graph with some dimensions fixed. Its steps are under an IfStep.
struct VariantPlan {
  Variant values;
  std::shared_ptr<const FusedGraph> fused;
};

/// An entry's part of a plan.
struct EntryPlan {
  std::string name;
  /// As the model declares them. For one of a sub-byte type, the graph has the bytes that pack it.
  std::vector<Port> ports;
  VaryingShapes varyingShapes;
  /// What sizes can be, given `--assume`.
  UpperBounds bounds;
  std::shared_ptr<const FusedGraph> fused;
  /// A run takes the first that matches, if any does.
  std::vector<VariantPlan> variants;

  // The rest is set with the steps.

  /// Its steps are the plan's from `firstStep` up to `endStep`.
  int firstStep = 0;
  int endStep = 0;
  /// The graph's dimensions, then the symbols that its steps bind.
  std::vector<Expr> symbols;
  /// Its own, and those that it shares.
  std::set<BufferId> buffers;
  std::optional<BufferId> learningRate;
  /// Those of a step in two calls. They lie one after another.
  std::set<BufferId> gradientSums;

  /// Has the inputs, the outputs, the state and the dimensions. The shape guards that it has at
  /// its start are checked before any step; all others are steps.
  const Graph& graph() const { return fused->graph(); }
  bool rankVaries(const Port& port) const {
    return !port.isInput && varyingShapes.contains(port.name);
  }
  /// The port's shape as a run reports it.
  VaryingShape shapeOf(const Port& port) const;
};

/// One way for a Check or a custom operator to end a run.
struct Failure {
  Value node = nullptr;
  std::string message;
};

/// Everything that a library does on one target, and all the memory that it touches.
///
/// Entries never run at once in a context, so they share the arena as steps do. They also share
/// weights that are equal, and state and variables that have one name and type.
struct Plan {
  std::vector<EntryPlan> entries;
  std::vector<Buffer> buffers;
  /// Those of each entry, one entry after another.
  std::vector<Step> steps;
  /// Those of all the entries.
  std::vector<Expr> symbols;

  /// A kernel that meets one writes its position plus 1 to the status word, an I32 in the arena
  /// that the runtime clears before a run. There is no word if there are none.
  std::vector<Failure> failures;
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
  /// I64 state that the runtime writes before a run. A sequence's row has its slot, and then the
  /// values of the `heldDimensions`.
  std::optional<BufferId> sequenceTable;

  /// A model's variables. The first `initialBytes` start as their contents, and the rest as zeros.
  int64_t variablesBytes = 0;
  int64_t initialBytes = 0;

  std::span<const Step> stepsOf(const EntryPlan& entry) const {
    return std::span(steps).subspan(entry.firstStep, entry.endStep - entry.firstStep);
  }
  /// In elements from the start of the placement's buffer.
  Expr offsetOf(const Placement& placement, const Coordinates& position = {}) const;
};

/// The program between two passes, in whichever of its three forms it has by then.
using AnyForm = std::variant<const Graph*, const FusedGraph*, const Plan*>;

}  // namespace salicon
