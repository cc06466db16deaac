#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/choice.h"
#include "ir/opcode.h"
#include "ir/tensor.h"
#include "ir/view.h"

// The operations of the graph: a few primitives, and composites that are defined by them.
namespace salicon {

class Graph;

struct Input {
  std::string name;
  bool operator==(const Input&) const = default;
};

struct Constant {
  Tensor tensor;
  /// Large tensors are equal only if they share storage, so that comparing them stays cheap.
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

/// Operands: a condition and a value. Where the condition is false the result is 0, and the run
/// ends with a status that carries `message`.
struct Check {
  std::string message;
  bool operator==(const Check&) const = default;
};

/// Combines the elements along `axes` (ascending) with Add, Mul, Min or Max, and drops those axes.
struct Reduce {
  Opcode combiner;
  Axes axes;
  DType accumulator;
  bool operator==(const Reduce&) const = default;
};

/// A sum of products, as in Einstein notation. Every operand axis has a label. Labels below the
/// result's rank are the result's axes; the rest are summed over, the highest innermost.
/// A matrix product is `lhs = {0, 2}`, `rhs = {2, 1}`. A summed label is in both operands.
struct Contract {
  Axes lhs;
  Axes rhs;
  DType accumulator;
  /// The operands may be rounded to this type before they are multiplied.
  DType factor;
  Choice choice;
  bool operator==(const Contract&) const = default;
};

/// Its operand, held in memory in row-major order. No pass looks through it.
struct Stored {
  bool operator==(const Stored&) const = default;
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
  bool operator==(const Softmax&) const = default;
};

/// Shifts and scales its operand to mean 0 and variance 1 over `axes`.
struct Normalization {
  Axes axes;
  double epsilon = 0;
  bool operator==(const Normalization&) const = default;
};

using CompositeKind = std::variant<Convolution, Softmax, Normalization>;

/// An operation that passes may recognise by its kind. Its meaning is its body, which has one
/// input for each operand and one output.
struct Composite {
  CompositeKind kind;
  std::shared_ptr<const Graph> body;
  bool operator==(const Composite& other) const { return kind == other.kind; }
};

using Op = std::variant<Input, Constant, Iota, Map, View, Concat, Gather, Check, Reduce, Contract,
                        Stored, Composite>;

/// The integer expressions that an operation holds, besides those that its result's shape shows.
std::vector<Expr> expressionsOf(const Op& op);

}  // namespace salicon
