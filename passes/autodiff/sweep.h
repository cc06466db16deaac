#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/graph/builder.h"

namespace salicon::gradients {

/// Takes gradients backwards through one copy of a graph, which it appends to the builder's.
///
/// The body of a composite, an If or a Loop is computed again by a sweep of its own, where its
/// gradient is wanted. So all that is kept of a loop's iterations is the values that it carries.
class Sweep {
 public:
  using Values = std::vector<Value>;

  /// `inputs` stand for the graph's own, and `varying` says which of them depend on a weight.
  Sweep(Builder& b, const Graph& graph, const Values& inputs, const std::vector<bool>& varying);

  const Values& outputs() const { return outputs_; }

  /// Takes the gradient by each output, or null, to the inputs.
  void run(const Values& seeds);

  /// It gives null for zeros. Inputs that are one value have its gradient in the first.
  Value takeInput(size_t position) { return take(inputs_[position]); }

 private:
  bool varies(Value node) const;

  void add(Value value, Value gradient);
  Value take(Value value);
  Value orZeros(Value gradient, const TensorType& type);

  /// An activation such as SiLU is its argument times a function of that. Its gradient needs the
  /// argument, so the backward pass computes all else of it again, and only that is kept.
  void noteGate(Value product);
  /// What the backward pass reads in place of a value.
  Value again(Value value);

  void through(Value node, Value gradient);
  Value byRule(Value node, Value gradient, int operand);
  void throughComposite(Value node, Value gradient);

  // These are in control_flow.cpp and loops.cpp.
  void throughIf(Value node, const Values& seeds);
  void throughLoop(Value node, const Values& seeds);

  Builder& b_;
  Values inputs_;
  Values nodes_;
  Values outputs_;
  std::set<Value> varying_;
  std::map<Value, Value> gradients_;
  /// For each node of such an activation: its argument.
  std::map<Value, Value> gated_;
  std::map<Value, Value> repeats_;
  /// For an If or a Loop, by result.
  std::map<Value, Values> seeds_;
};

/// Has each Loop, in bodies too, stack the values that its iterations start from, as its last
/// results.
Graph keepCarriedValues(const Graph& graph);

}  // namespace salicon::gradients
