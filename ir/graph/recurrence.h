#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "ir/graph/builder.h"

// The parts of a Recurrence, for its body and for its kernels.
namespace salicon {

/// A Recurrence's operands for one direction.
struct DirectionOperands {
  /// Where they start among the node's.
  size_t first = 0;
  Value fed = nullptr;
  Value weights = nullptr;
  std::span<const Value> initial;
  std::span<const Value> parameters;
  /// Null if every sequence has all the steps.
  Value lengths = nullptr;
};

DirectionOperands operandsOf(const Recurrence& op, std::span<const Value> operands,
                             size_t direction);

/// What one of a cell's inputs is. They come in this order: three for each gate, then the states,
/// and then the parameters.
struct CellInput {
  enum Kind : uint8_t { kSum, kProduct, kFed, kState, kParameter };
  Kind kind = kSum;
  /// The number of the gate, the state or the parameter.
  int index = 0;
};

CellInput cellInputAt(const Recurrence& op, int position);

/// Computes a cell's outputs on values of any kind, and only what they need.
template <typename Number>
class CellEvaluator {
 public:
  using ReadInput = std::function<Number(CellInput)>;
  /// For a Map or a Constant.
  using Apply = std::function<Number(Value node, std::vector<Number> operands)>;

  CellEvaluator(const Recurrence& op, size_t direction, ReadInput readInput, Apply apply)
      : op_(op),
        cell_(*op.directions[direction].cell),
        readInput_(std::move(readInput)),
        apply_(std::move(apply)) {}

  Number nextState(int index) { return evaluate(cell_.outputs().at(index).value); }
  /// What the late gates' weights multiply.
  Number gatedHidden() { return nextState(op_.states); }

 private:
  Number evaluate(Value node) {
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    std::vector<Number> operands;
    operands.reserve(node->operands.size());
    for (Value operand : node->operands) operands.push_back(evaluate(operand));
    const auto position = std::ranges::find(cell_.inputs(), node) - cell_.inputs().begin();
    const Number result = node->as<Input>()
                              ? readInput_(cellInputAt(op_, static_cast<int>(position)))
                              : apply_(node, std::move(operands));
    return known_.emplace(node, result).first->second;
  }

  const Recurrence& op_;
  const Graph& cell_;
  ReadInput readInput_;
  Apply apply_;
  std::map<Value, Number> known_;
};

}  // namespace salicon
