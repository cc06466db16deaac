#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// Appends typed nodes to a graph. Operands that do not fit an operation throw Error, with a
/// message to which the caller adds the node. Axes are never negative. A view or cast that would
/// change nothing returns its operand.
class Builder {
 public:
  explicit Builder(Graph& graph) : frames_{std::make_shared<Frame>(Frame{.graph = &graph})} {}

  /// The graph being built: within `branch` and `loop`, the body.
  Graph& graph() { return *frames_.back()->graph; }
  /// The attributes of the nodes that follow: those of the node that they are made from, or else
  /// only an origin.
  void setAttributes(Attributes attributes) { attributes_ = std::move(attributes); }
  const Attributes& attributes() const { return attributes_; }
  void setOrigin(Origin origin) { setAttributes({std::move(origin)}); }

  /// Refuses now if the condition on dimensions never holds, and in a run if it only may not.
  void require(Expr condition, const std::string& message);

  Value input(std::string name, TensorType type);
  /// See Input. The caller adds the output that replaces it.
  Value variable(std::string name, const Tensor& initial);
  Value variable(std::string name, TensorType type);
  Value constant(Constant constant);
  Value constant(Tensor tensor) { return constant(Constant{std::move(tensor)}); }
  Value scalar(DType dtype, double value);
  /// The I64 vector `start, start + step, ...`
  Value iota(Expr count, Expr start = 0, Expr step = 1);
  /// The I64 scalar that holds an integer expression.
  Value dimension(Expr expr);

  /// Broadcasts the operands together as NumPy does. Their types must already agree.
  Value map(Opcode opcode, std::vector<Value> operands);
  Value map(Opcode opcode, Value lhs, double rhs);
  Value map(Opcode opcode, double lhs, Value rhs);
  /// To or from a coded type it is several nodes (ir/graph/coded_types.h).
  Value cast(Value value, DType dtype);
  /// The types take as many bytes as each other. The code of a sub-byte type must fit its bits.
  Value bitcast(Value value, DType dtype);
  /// A Map like `node`, on operands of the same types as its own and of any shapes.
  Value mapLike(Value node, std::vector<Value> operands);

  /// Either operand may be a number, which takes the other's type.
  Value add(auto lhs, auto rhs) { return binary(Opcode::Add, lhs, rhs); }
  Value sub(auto lhs, auto rhs) { return binary(Opcode::Sub, lhs, rhs); }
  Value mul(auto lhs, auto rhs) { return binary(Opcode::Mul, lhs, rhs); }
  Value div(auto lhs, auto rhs) { return binary(Opcode::Div, lhs, rhs); }
  Value min(auto lhs, auto rhs) { return binary(Opcode::Min, lhs, rhs); }
  Value max(auto lhs, auto rhs) { return binary(Opcode::Max, lhs, rhs); }
  Value less(auto lhs, auto rhs) { return binary(Opcode::Less, lhs, rhs); }
  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return map(Opcode::Select, {condition, ifTrue, ifFalse});
  }

  Value view(Value value, ViewStep step);
  Value reshape(Value value, Shape shape) { return view(value, Reshape{std::move(shape)}); }
  Value permute(Value value, Axes order) { return view(value, Permute{std::move(order)}); }
  Value slice(Value value, int axis, Expr start, Expr count, int64_t step = 1) {
    return view(value, Slice{axis, start, count, step});
  }
  Value pad(Value value, std::vector<Expr> before, std::vector<Expr> after, double fill = 0);
  Value padAxis(Value value, int axis, Expr before, Expr after);
  /// `value` under a shape of its rank, whose extents are required to equal its own.
  Value conform(Value value, const Shape& shape, std::string_view what);
  /// Adds leading axes as needed.
  Value broadcast(Value value, const Shape& shape);

  Value concat(std::vector<Value> pieces, int axis);
  /// The indices are I64 and within range: see `check`.
  Value gather(Value data, Value indices, int axis);
  Value scatter(Value data, Value indices, Value updates, const Scatter& how);
  Value check(Value condition, Value value, std::string message);

  /// `keepAxes` leaves the reduced axes in the shape, with extent 1.
  Value reduce(Opcode combiner, Value value, Axes axes, bool keepAxes = false);
  Value mean(Value value, const Axes& axes, bool keepAxes = false);
  Value scan(Opcode combiner, Value value, int axis);
  /// See Contract for the labels.
  Value contract(Value lhs, Axes lhsLabels, Value rhs, Axes rhsLabels, int resultRank);
  /// NumPy's matmul, for operands of any rank from 1.
  Value matmul(Value lhs, Value rhs);

  Value materialize(Value value);
  /// Builds the body that defines `kind` for these operands (ir/graph/composites.cpp).
  Value composite(CompositeKind kind, std::vector<Value> operands);
  /// A node for each of its outputs.
  std::vector<Value> custom(Custom call, const std::vector<Value>& operands);

  // Control flow (ir/graph/control_flow.cpp). A body is built with this same Builder. It may use
  // any value from around it, which is captured, and its own values must not leave it.

  /// A symbol that is not yet in use: the name gains a suffix if it must.
  Expr newSymbol(const std::string& name, Interval bounds);
  /// A new symbol for each element of a small tensor of integers. They are bound in the graph that
  /// holds the tensor.
  std::vector<Expr> bindDims(Value value, const std::string& name, Interval bounds);
  Expr bindDim(Value value, const std::string& name, Interval bounds) {
    return bindDims(value, name, bounds).at(0);
  }

  using Values = std::vector<Value>;
  /// The two lists must agree in types and ranks. Their extents may differ.
  Values branch(Expr condition, const std::function<Values()>& ifTrue,
                const std::function<Values()>& ifFalse);

  struct LoopValues {
    Values carried;
    Values stacked;
  };
  using LoopBody = std::function<LoopValues(Expr index, const Values& carried)>;
  /// Carried values keep their shapes. With `conditional`, the first of them is a Bool scalar, and
  /// the loop ends early once it is false.
  LoopValues loop(Expr tripCount, const Values& initial, const LoopBody& body,
                  bool conditional = false);
  /// Runs `build` in a body that is then set aside, to learn from the values that it makes.
  void dryRun(const std::function<void()>& build);

  /// The indices of the loops being built, outermost first.
  std::vector<Expr> tripCount() const;
  /// What stands for the value in the body being built.
  Value capture(Value value);
  /// The value from outside that a body's input captures, or null.
  Value capturedBy(Value input) const;

  /// A node like `node`, of this or another graph, on operands of the same types as its own.
  Value copy(Value node, std::vector<Value> operands);

 private:
  /// A graph under construction.
  struct Frame {
    Graph* graph = nullptr;
    std::shared_ptr<Graph> body;
    /// What the body's inputs stand for, and the body's stand-ins for values from outside.
    Values operands;
    std::map<Value, Value> captures;
    std::optional<Expr> iteration;
  };
  using FramePointer = std::shared_ptr<Frame>;

  FramePointer newFrame();
  void within(const FramePointer& frame, const std::function<void()>& build);
  Values resultsOf(Value control);

  Value binary(Opcode opcode, Value lhs, Value rhs) { return map(opcode, {lhs, rhs}); }
  Value binary(Opcode opcode, Value lhs, double rhs) { return map(opcode, lhs, rhs); }
  Value binary(Opcode opcode, double lhs, Value rhs) { return map(opcode, lhs, rhs); }

  Value append(Op op, std::vector<Value> operands, TensorType type);
  Shape broadcastShape(const Shape& lhs, const Shape& rhs);
  void requireEqual(Expr lhs, Expr rhs, std::string_view what);

  /// The open frames, innermost last, and all the bodies, whose values callers may remember.
  std::vector<FramePointer> frames_;
  std::vector<FramePointer> bodies_;
  std::map<Value, Value> captured_;
  std::map<std::string, int> symbolUses_;
  Attributes attributes_;
};

}  // namespace salicon
