#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/plugin.h"
#include "ir/graph/selection.h"
#include "ir/graph/view.h"
#include "ir/types/opcode.h"
#include "ir/types/tensor.h"

// The operations of the graph: a few primitives, and composites that are defined by them.
namespace salicon {

class Graph;
struct Node;
struct WeightGuards;

struct Input {
  std::string name;
  /// For state (see Output): it starts as the context's seed, a U64 scalar, instead of zeros.
  bool seeded = false;
  /// If it is a vector of bytes that packs a tensor of a sub-byte type: that tensor's type.
  std::optional<TensorType> unpacked;
  /// A variable is state that the model keeps rather than a context, and that its entries share by
  /// name: a trained weight, or what an optimiser knows of one. It starts as `initial`, or as
  /// zeros.
  bool isVariable = false;
  std::shared_ptr<const Tensor> initial;
  /// It is the variable that a training step's `set_learning_rate` writes.
  bool isLearningRate = false;
  /// It is one of the F32 sums that a step in two calls hands from the first to the second.
  bool isGradientSum = false;
  /// The caller may give so many tokens along its last axis, which a run then takes in chunks of
  /// that axis's own upper bound. The outputs are those of the last chunk.
  std::optional<int64_t> longestInChunks;
  /// If positive, a context keeps its state in so many slots, and this input names the slot of each
  /// of a run's sequences. Only the runtime reads it. See sequences.h.
  int64_t slots = 0;
  bool operator==(const Input&) const = default;
};

/// How a folded constant was computed: a node of a graph whose inputs are parameters.
struct Recipe {
  std::shared_ptr<const Graph> graph;
  const Node* result = nullptr;
};

struct Constant {
  Tensor tensor;
  /// The name that the model gives it, if it is a parameter.
  std::string parameter;
  /// Empty unless it was folded (see parameters.h).
  Recipe recipe;
  /// Set if it is a parameter that `repack` may replace, or is folded from one. Then `tensor` must
  /// be read only as weight_guards.h allows.
  std::shared_ptr<WeightGuards> guards;
  /// Goes before the parameter's name in a recipe, and tells apart those of a library's files.
  std::string scope;
  /// Larger tensors are equal only if they share storage, so that comparing them stays cheap.
  static constexpr int64_t kMostBytesCompared = 64;
  bool operator==(const Constant& other) const;
};

/// The I64 tensor whose element at position `i` along `axis` is `start + i * step`. With no axes it
/// is the scalar `start`, which is how a dimension becomes data.
struct Iota {
  int axis = 0;
  Expr start;
  Expr step;
  bool operator==(const Iota&) const = default;
};

/// Applies a scalar operation to operands of one shape.
struct Map {
  Opcode opcode;
  bool operator==(const Map&) const = default;
};

struct View {
  ViewStep step;
  bool operator==(const View&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// Operands: data, and I64 indices that are within range. The indices' axes take the place of
/// `axis`: result[i..., j..., k...] = data[i..., indices[j...], k...].
struct Gather {
  int axis = 0;
  bool operator==(const Gather&) const = default;
};

/// Operands: data, and I64 indices and updates of one shape. The result is the data, with each
/// update put, or combined, at its own position but with its index along `axis`. Updates apply in
/// order, and one whose index is out of range is dropped.
struct Scatter {
  int axis = 0;
  std::optional<Opcode> combiner;
  /// A promise that no two updates meet, so that they may apply at once.
  bool distinct = false;
  /// A promise that the updates that meet are neighbours along the axis, so that each such group
  /// may apply at once with the others.
  bool grouped = false;
  bool operator==(const Scatter&) const = default;
};

/// Operands: a condition and a value. Where the condition is false the result is 0, and the run
/// ends with a status that carries `message`.
struct Check {
  std::string message;
  /// It is a training step's test that its numbers are finite, which has a status of its own.
  bool guardsStep = false;
  bool operator==(const Check&) const = default;
};

/// Combines the elements along `axes` (ascending) with Add, Mul, Min or Max, and drops those axes.
struct Reduce {
  Opcode combiner;
  Axes axes;
  DType accumulator;
  bool operator==(const Reduce&) const = default;
};

/// Each result combines the elements along `axis` up to and including its own.
struct Scan {
  Opcode combiner;
  int axis = 0;
  bool operator==(const Scan&) const = default;
};

/// A sum of products, as in Einstein notation. Every operand axis has a label. Labels below the
/// result's rank are the result's axes; the rest are summed over, the highest innermost.
/// A matmul is `lhs = {0, 2}`, `rhs = {2, 1}`. A summed label is in both operands.
struct Contract {
  Axes lhs;
  Axes rhs;
  DType accumulator;
  /// The operands may be rounded to this type before they are multiplied. Integers are never
  /// rounded: I16 says that both operands fit it, and U8 that the left one does and the right I8.
  DType operandType;
  /// Operands of F32 may be rounded to TF32.
  bool allowsTF32 = false;
  Selection selection;
  bool operator==(const Contract&) const = default;
};

/// Its operand, held in memory in row-major order. No pass looks through it.
struct Materialize {
  /// For a constant: no pass takes it for weights and packs it. Kernels read it as they read a
  /// trained weight, so one copy serves a matmul and the gradient that passes through that.
  bool isFrozen = false;
  bool operator==(const Materialize&) const = default;
};

/// What its operand is for each of a run's sequences, along a new first axis. See sequences.h.
struct Stack {
  /// The symbol that tells the sequences apart.
  Expr index;
  bool operator==(const Stack&) const = default;
};

/// Gives `symbol`, for the nodes that follow, the value of its operand, an I64 scalar. A value
/// outside the symbol's bounds ends the run with a status. Nodes depend on it by mentioning the
/// symbol, not as an operand.
struct BindDim {
  Expr symbol;
  bool operator==(const BindDim&) const = default;
};

// A body has an input for each operand of its If or Loop, and may mention the symbols around it.
// The node itself is no tensor: Result nodes take its results.

/// Runs one of two bodies, whose outputs have the same types. An output that replaces an input
/// takes that operand's memory, and may have other extents in each body.
struct If {
  Expr condition;
  std::shared_ptr<const Graph> ifTrue;
  std::shared_ptr<const Graph> ifFalse;
  bool operator==(const If&) const = default;
};

/// Runs its body with `index` at 0, 1, ..., `iterations - 1`. An output that replaces an input is
/// carried to the next iteration, and its result is its last value. The other outputs are stacked
/// along a new first axis of `tripCount`, in which the rows of iterations that never ran hold
/// anything.
struct Loop {
  Expr index;
  Expr tripCount;
  /// The position of a Bool scalar among the inputs. The loop ends early once that is false.
  std::optional<int> condition;
  std::shared_ptr<const Graph> body;
  /// The number of the `--memory-limit` trade that made it, or 0 for slices of logits. Such a loop
  /// is there to save memory, so nothing is hoisted out of it.
  std::optional<int> trade;
  bool operator==(const Loop&) const = default;
};

/// One result of its operand, an If or a Loop, by its position among the body's outputs.
struct Result {
  int index = 0;
  bool operator==(const Result&) const = default;
};

/// One output of a custom operator. Its kernel writes all of them, so nodes that differ only in
/// `output` share a launch. It has no effect besides those, and no meaning that a pass could use.
struct Custom {
  PluginFile file;
  std::string kernel;
  int output = 0;
  std::vector<TensorType> outputs;
  std::vector<CustomAttribute> attributes;
  Expr workspaceBytes;
  /// For each phase.
  std::vector<Expr> tasks;
  /// Of a CUDA block.
  int threads = 128;
  /// What its kernel means by returning 1, 2 and so on.
  std::vector<std::string> failures;
  bool operator==(const Custom&) const = default;
};

/// Operands: an image [N, C, spatial...] and filters [O, C / groups, window...].
struct Convolution {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Expr> padBefore;
  std::vector<Expr> padAfter;
  int64_t groups = 1;
  bool operator==(const Convolution&) const = default;
};

struct Softmax {
  int axis = 0;
  bool logarithm = false;
  /// A row of minus infinities gives 0 and not NaN. Not with `logarithm`.
  bool zeroesMaskedRows = false;
  bool operator==(const Softmax&) const = default;
};

/// Shifts and scales its operand to mean 0 and variance 1 over `axes`.
struct Normalization {
  Axes axes;
  double epsilon = 0;
  /// Without the shift, it divides by the root mean square.
  bool centered = true;
  bool operator==(const Normalization&) const = default;
};

struct Gelu {
  /// By tanh instead of erf.
  bool approximate = false;
  bool operator==(const Gelu&) const = default;
};

/// softmax(scale * queries * keys^T, masked) * values, with the scores in the compute type.
/// Operands: queries [..., Q, D], keys [..., K, D], values [..., K, E], and any masks, which apply
/// in order. Numbers are added to the scores. Where a Bool is false, the score becomes `masked`.
struct Attention {
  double scale = 1;
  double masked = -std::numeric_limits<double>::infinity();
  /// Weights that are NaN, as are those of a query that sees no key, become 0.
  bool clearsNaN = false;
  /// As in a Contract, for both matmuls.
  DType operandType = DType::F32;
  /// A query that sees no key gives 0, and any other NaN stays. A mask of minus infinity then hides
  /// its key whatever the score.
  bool zeroesMaskedRows = false;
  /// If positive, a scaled score `s` becomes `cap * tanh(s / cap)` before the masks.
  double cap = 0;
  /// The last operand, [..., 1, 1], is no mask but the score of one more key, whose value is zero.
  bool hasSinks = false;
  /// As in a Contract.
  bool allowsTF32 = false;
  bool operator==(const Attention&) const = default;
};

/// A part of the backward pass of an Attention with no cap and no sinks. Each computes the scores
/// again, and has a result of the compute type. All but the masks have the same leading axes.
struct AttentionGradient {
  enum Part : uint8_t {
    /// Operands: queries, keys and the masks. For each query, what its scores are shifted by and
    /// what their exponentials are then multiplied by: [..., 2, Q].
    kStatistics,
    /// Operands: queries, keys, values, the masks, those statistics, the gradient by the
    /// Attention's result, and that gradient's dot products with the result, [..., Q].
    kQueries,
    /// The same operands. The gradients lie side by side: [..., K, D + E].
    kKeysAndValues,
  };
  Attention attention;
  int part = kStatistics;

  size_t matrices() const { return part == kStatistics ? 2 : 3; }
  size_t operandsAfterMasks() const { return part == kStatistics ? 0 : 3; }
  bool operator==(const AttentionGradient&) const = default;
};

/// The I64 positions along `axis` that put its operand in order. Equal elements keep their order,
/// and NaN is the largest.
struct Sort {
  int axis = 0;
  bool descending = false;
  /// Only this many are wanted, from the first. It is at most the axis's extent.
  std::optional<Expr> count;
  bool operator==(const Sort&) const = default;
};

/// A pass of a merge sort. Operands: keys [lines, n], and integer positions among them, [lines, n].
/// Each `run` of the positions is in a Sort's order, and is lower than those of the next. The
/// result is the same with runs twice as long.
struct MergeRuns {
  int64_t run = 1;
  bool descending = false;
  bool operator==(const MergeRuns&) const = default;
};

/// Operands: ascending lines [lines, n] that are not empty, and values [lines, m]. For each value,
/// how many elements of its line are at most that, as I64.
struct SearchSorted {
  bool operator==(const SearchSorted&) const = default;
};

/// The first `count` positions at which a vector of Bools holds, as I64, filled up with 0.
struct NonZero {
  Expr count;
  bool operator==(const NonZero&) const = default;
};

/// Goes through the boxes of each class of each image from the best score down, and keeps those
/// that no kept box overlaps. Operands: lower and upper corners [images, n, 2], scores [images,
/// classes, n], and scalars: the I64 limit on boxes to keep, the intersection over union above
/// which boxes overlap, and optionally what a score must exceed. The result is I32 [images,
/// classes, 1 + most]: how many it keeps, their numbers, and zeros.
struct NonMaxSuppression {
  /// A second limit, which is at most `n`.
  Expr most;
  bool operator==(const NonMaxSuppression&) const = default;
};

/// [samples, trees]: the value of the leaf that each sample reaches in each decision tree. A node
/// has four children, for a feature that is NaN, less than its threshold, greater and equal. A leaf
/// is its own child.
struct TreeLookup {
  /// Samples [samples, features], each tree's root, and the nodes' tables. Indices are I32.
  enum Operand : uint8_t {
    kSamples,
    kRoots,
    kFeatures,
    kThresholds,
    kChildren,
    kValues,
    kOperands
  };
  /// The most branches on any path.
  int64_t depth = 0;
  bool operator==(const TreeLookup&) const = default;
};

/// Multiplies its first operand by a small constant matrix along each of a few axes. Two more
/// operands may follow, [the result's other axes..., terms...] and [terms..., its last axis]: their
/// product replaces each result that is not finite.
struct Transform {
  struct Factor {
    int axis = 0;
    /// A row for each position of the result, and in it a weight for each of the operand.
    std::vector<std::vector<double>> rows;
    bool operator==(const Factor&) const = default;
  };
  std::vector<Factor> factors;
  bool operator==(const Transform&) const = default;
};

/// The discrete Fourier transform of [outer, length, inner, 2] along axis 1, not scaled. The last
/// axis holds a real and an imaginary part. A length that is not fixed must be a power of two.
struct Fourier {
  /// The templates take no length with a larger prime factor.
  static constexpr int kLargestPrime = 13;
  /// The roots, [length, 2], are exp(-2 pi i n / length), which spares a kernel computing them. The
  /// factors are optional: complex numbers of the signal's shape, which multiply it first.
  enum Operand : uint8_t { kSignal, kRoots, kFactors };
  bool inverse = false;
  bool operator==(const Fourier&) const = default;
};

/// The steps of a recurrent layer. In each, the hidden state is multiplied by each gate's weights,
/// and a *cell* then gives each unit its next states.
///
/// Each direction has these operands: what the input feeds the gates, [steps, batch, gates * size],
/// the weights [gates, size, size], each first state [batch, size], and its cell's parameters, each
/// [size]. The sequences' I64 lengths, [batch, 1], may come last: outside its length a sequence
/// keeps its states and gives 0. The result is [steps + states, directions, batch, size]: the
/// hidden state of each step, and then the last value of each state.
struct Recurrence {
  struct Direction {
    /// Maps of scalars, from the inputs that CellInput lists to the next states, the hidden one
    /// first. With late gates, one more output is what their weights multiply.
    std::shared_ptr<const Graph> cell;
    bool isReversed = false;
    bool operator==(const Direction& other) const;
  };
  std::vector<Direction> directions;
  int gates = 1;
  /// So many of the last gates wait for the others, as a GRU's candidate does for its reset gate.
  int lateGates = 0;
  int states = 1;
  /// As in a Contract.
  DType operandType = DType::F32;
  bool operator==(const Recurrence&) const = default;
};

/// Of each matrix of [count, size, size].
struct Determinant {
  bool operator==(const Determinant&) const = default;
};

/// Pools bilinear samples in each bin of each region. Operands: images [N, C, H, W], the regions'
/// corners [regions, 4] as x, y, x, y, and their images' I64 numbers. The result is [regions, rows,
/// columns, C], of the corners' type.
struct RoiAlign {
  int64_t rows = 1;
  int64_t columns = 1;
  /// The samples along each side of a bin. If 0, they are about a pixel apart.
  int64_t samples = 0;
  /// From the corners' units to pixels.
  double scale = 1;
  /// Whether pixels' centres are at halves. If not, a region is at least a pixel wide.
  bool shifts = false;
  /// Otherwise it takes the largest weighted pixel.
  bool averages = false;
  bool operator==(const RoiAlign&) const = default;
};

using CompositeKind =
    std::variant<Convolution, Softmax, Normalization, Gelu, Attention, AttentionGradient, Sort,
                 MergeRuns, SearchSorted, NonZero, NonMaxSuppression, TreeLookup, Transform,
                 Fourier, Recurrence, Determinant, RoiAlign>;

/// An operation that passes may recognise by its kind. Its meaning is its body, which has one
/// input for each operand and one output.
struct Composite {
  CompositeKind kind;
  std::shared_ptr<const Graph> body;
  Selection selection;
  bool operator==(const Composite& other) const;
};

using Op =
    std::variant<Input, Constant, Iota, Map, View, Concat, Gather, Scatter, Check, Reduce, Scan,
                 Contract, Materialize, Stack, BindDim, If, Loop, Result, Composite, Custom>;

/// The integer expressions that an operation needs, besides those that its result's shape shows.
/// For an If or a Loop, they include the symbols that its bodies take from outside.
std::vector<Expr> expressionsOf(const Op& op);

/// Null but for a Contract or a Composite.
Selection* selectionIn(Op& op);

/// The bodies of an If or a Loop. Any other operation has none.
std::vector<const Graph*> bodiesOf(const Op& op);

}  // namespace salicon
