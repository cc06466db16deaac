#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/attributes.h"
#include "ir/graph/ops.h"

namespace salicon {

/// A tensor in SSA form: the result of one node. It lives as long as the node's graph.
using Value = const Node*;

struct Node {
  Op op;
  std::vector<Value> operands;
  TensorType type;
  Attributes attributes;
  /// Its position in the graph, which is after all its operands.
  int id = 0;
  /// Whether the evaluator can compute it now: it depends on no input, dimension, If or Loop.
  bool foldable = false;
  /// Whether it is foldable, and follows from a Constant that has guards.
  bool isReplaceable = false;

  const Origin& origin() const { return attributes.origin; }
  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return static_cast<int>(type.shape.size()); }

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&op);
  }

  /// The step, if this is a View of that kind.
  template <typename Step>
  const Step* asView() const {
    const auto* view = as<View>();
    return view ? std::get_if<Step>(&view->step) : nullptr;
  }

  /// The kind, if this is a Composite of it.
  template <typename Kind>
  const Kind* asComposite() const {
    const auto* composite = as<Composite>();
    return composite ? std::get_if<Kind>(&composite->kind) : nullptr;
  }

  bool hasBodies() const { return as<If>() || as<Loop>(); }
  bool isMap(Opcode opcode) const { return as<Map>() && as<Map>()->opcode == opcode; }
};

inline bool isVariable(Value node) { return node->as<Input>() && node->as<Input>()->isVariable; }

/// Whether it is a constant that a Materialize node keeps from folding (see ir/graph/weights.h).
inline bool isKeptConstant(Value node) {
  return node->as<Materialize>() && node->operands[0]->foldable;
}

/// It is not made for a null node, or for one that is no Contract or Composite.
const Selection& selectionOf(Value node);
inline OperandNeeds needsOf(Value node, size_t operand) {
  return selectionOf(node).candidate().needs.operand(operand);
}

/// Whether the node is a Cast that loses nothing.
bool widens(Value node);

/// The type that a value was widened from, through any views, or else its own.
DType originalType(Value value);

/// The result that takes over the buffer of an operand: a Scatter's, from its data, or a Loop's,
/// from a carried value. It is given by its position, which is 0 for a Scatter.
std::optional<int> overwritingResult(Value node, int operand);

/// An input's shape as its caller gives it, which is not its own if it is packed.
const Shape& givenShape(Value input);

/// The symbols that a node's shape and operation mention, each once.
std::vector<Expr> symbolsOf(Value node);

/// The type of an If or a Loop itself, which is no tensor.
inline TensorType noTensor() { return {DType::Bool, {0}}; }
/// The extent of an If's result, from those that its bodies give.
Expr eitherExtent(Expr condition, Expr ifTrue, Expr ifFalse);
/// The type of one result of an If or a Loop.
TensorType resultType(Value control, int index);

struct Output {
  std::string name;
  Value value = nullptr;
  /// The position of the input that takes this value the next time that the graph runs.
  ///
  /// In a model's own graph such a pair is *state*: a context keeps it between runs, and callers
  /// see neither half. It starts as zeros, with each dimension that only state has at its least.
  std::optional<int> replaces;
};

/// A condition on dimensions that could not be proved. It is checked once they are known.
struct ShapeGuard {
  Expr condition;
  std::string message;
  /// It is from `--assume`, so sizes may rely on it.
  bool isAssumed = false;
};

/// Immutable nodes in an order of execution. A pass builds a new graph (see ir/graph/rewrite.h).
/// In a model's own graph, each extent of an input's `givenShape` is a constant or a symbol.
class Graph {
 public:
  /// Appends a node as it is. Builder is the checked way to make one.
  Value append(Op op, std::vector<Value> operands, TensorType type, Attributes attributes);
  void addOutput(std::string name, Value value, std::optional<int> replaces = std::nullopt);
  void addShapeGuard(ShapeGuard shapeGuard);

  const std::vector<Value>& nodes() const { return nodes_; }
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<ShapeGuard>& shapeGuards() const { return shapeGuards_; }
  bool contains(Value value) const;
  /// The output that replaces the input at this position, or null.
  const Output* replacementOf(int input) const;

  /// The inputs that are no state, which the caller gives.
  std::vector<Value> givenInputs() const;
  /// Whether a run lengthens some state, as it does a KV cache.
  bool hasGrowingState() const;

  /// The symbols in the inputs' shapes, in order of first appearance.
  std::vector<Expr> dimensions() const;
  /// The symbols that it mentions and that none of its own nodes binds.
  std::vector<Expr> freeSymbols() const;
  /// The last of its BindDim nodes that the expression waits for, or null.
  Value binderOf(Expr expr) const;
  /// The shape guards that can first be checked after a BindDim node or, for null, at the start.
  std::vector<ShapeGuard> shapeGuardsAfter(Value binder) const;

 private:
  std::vector<std::unique_ptr<Node>> storage_;
  std::vector<Value> nodes_;
  std::vector<Value> inputs_;
  std::vector<Output> outputs_;
  std::vector<ShapeGuard> shapeGuards_;
  std::map<Expr, Value, Expr::Order> binders_;
};

/// Whether it is a Concat that lengthens state in place.
bool appendsToState(const Graph& graph, Value node);

/// A fact for every value of one graph.
template <typename Fact>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph, const Fact& initial = {})
      : facts_(graph.nodes().size(), initial) {}

  decltype(auto) operator[](Value value) { return facts_[value->id]; }
  decltype(auto) operator[](Value value) const { return facts_[value->id]; }

 private:
  std::vector<Fact> facts_;
};

/// Who reads each value.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// The nodes that read it, each once, in the graph's order.
  const std::vector<Value>& users(Value value) const { return users_[value]; }
  bool isOutput(Value value) const { return isOutput_[value]; }
  bool hasOneUser(Value value) const { return users(value).size() == 1 && !isOutput(value); }

 private:
  ValueMap<std::vector<Value>> users_;
  ValueMap<bool> isOutput_;
};

}  // namespace salicon
