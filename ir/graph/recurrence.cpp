#include "ir/graph/recurrence.h"

#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr int kInputsOfAGate = 3;

size_t operandCountOf(const Recurrence& op, size_t direction) {
  return 2 + op.directions[direction].cell->inputs().size() - kInputsOfAGate * op.gates;
}

/// One step of one direction, on whole matrices.
class RecurrentStep {
 public:
  /// `weights` is [gates * size, size], and `fed` is this step's row.
  RecurrentStep(Builder& b, const Recurrence& op, size_t direction, Value weights, Value fed,
                const Builder::Values& states, std::span<const Value> parameters)
      : b_(b),
        op_(op),
        weights_(weights),
        fed_(fed),
        states_(states),
        parameters_(parameters),
        cell_(
            op, direction, [this](CellInput input) { return read(input); },
            [&b](Value node, std::vector<Value> operands) {
              return node->as<Map>() ? b.mapLike(node, std::move(operands))
                                     : b.constant(*node->as<Constant>());
            }) {}

  Value nextState(int index) { return cell_.nextState(index); }

 private:
  /// The gates that one matmul computes.
  struct Stage {
    Value products = nullptr;
    Value sums = nullptr;
  };

  Value gates(Value all, int axis, int first, int count = 1) const {
    const Expr size = weights_->shape()[1];
    return b_.slice(all, axis, first * size, count * size);
  }

  Value read(CellInput input) {
    if (input.kind == CellInput::kState) return states_[input.index];
    if (input.kind == CellInput::kParameter) return parameters_[input.index];
    if (input.kind == CellInput::kFed) return gates(fed_, 1, input.index);
    const int early = op_.gates - op_.lateGates;
    const bool isLate = input.index >= early;
    const auto [first, count] = isLate ? std::pair(early, op_.lateGates) : std::pair(0, early);
    Stage& stage = isLate ? late_ : early_;
    if (!stage.products) {
      const Value left = isLate ? cell_.gatedHidden() : states_[0];
      stage.products = b_.contract(left, {0, 2}, gates(weights_, 0, first, count), {1, 2}, 2);
    }
    if (input.kind == CellInput::kProduct) return gates(stage.products, 1, input.index - first);
    if (!stage.sums) stage.sums = b_.add(stage.products, gates(fed_, 1, first, count));
    return gates(stage.sums, 1, input.index - first);
  }

  Builder& b_;
  const Recurrence& op_;
  Value weights_;
  Value fed_;
  const Builder::Values& states_;
  std::span<const Value> parameters_;
  CellEvaluator<Value> cell_;
  Stage early_;
  Stage late_;
};

/// The outputs of all steps, and then the last of each state.
Builder::Values runDirection(Builder& b, const Recurrence& op, size_t direction,
                             const DirectionOperands& own) {
  const Expr steps = own.fed->shape()[0];
  const bool isReversed = op.directions[direction].isReversed;
  const Value weights = mergeAxes(b, own.weights, 0);
  const auto step = [&](Expr iteration, const Builder::Values& states) -> Builder::LoopValues {
    const Expr time = isReversed ? steps - 1 - iteration : iteration;
    RecurrentStep cell(b, op, direction, weights, rowOf(b, own.fed, 0, time), states,
                       own.parameters);
    Builder::Values next(op.states);
    for (int i = 0; i < op.states; ++i) next[i] = cell.nextState(i);
    if (!own.lengths) return {next, {next[0]}};
    const Value isInside = b.less(b.dimension(time), own.lengths);
    for (int i = 0; i < op.states; ++i) next[i] = b.select(isInside, next[i], states[i]);
    return {next, {b.select(isInside, next[0], b.scalar(next[0]->dtype(), 0))}};
  };
  auto [results, stacked] = b.loop(steps, {own.initial.begin(), own.initial.end()}, step);
  for (Value& state : results) state = withAxis(b, state, 0);
  results.insert(results.begin(), isReversed ? reverse(b, stacked[0], 0) : stacked[0]);
  return results;
}

}  // namespace

DirectionOperands operandsOf(const Recurrence& op, std::span<const Value> operands,
                             size_t direction) {
  size_t first = 0;
  size_t all = 0;
  for (size_t each = 0; each < op.directions.size(); ++each) {
    if (each == direction) first = all;
    all += operandCountOf(op, each);
  }
  if (operands.size() < all) refuse("a recurrence needs {} operands", all);
  const std::span own = operands.subspan(first, operandCountOf(op, direction));
  return {first,
          own[0],
          own[1],
          own.subspan(2, op.states),
          own.subspan(2 + op.states),
          operands.size() > all ? operands.back() : nullptr};
}

CellInput cellInputAt(const Recurrence& op, int position) {
  const int state = position - kInputsOfAGate * op.gates;
  if (state >= op.states) return {CellInput::kParameter, state - op.states};
  if (state >= 0) return {CellInput::kState, state};
  return {static_cast<CellInput::Kind>(position % kInputsOfAGate), position / kInputsOfAGate};
}

Value define(Builder& b, const Recurrence& op, const std::vector<Value>& operands) {
  std::vector<Builder::Values> parts(1 + op.states);
  for (size_t direction = 0; direction < op.directions.size(); ++direction) {
    const Builder::Values own = runDirection(b, op, direction, operandsOf(op, operands, direction));
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(withAxis(b, own[i], 1));
  }
  Builder::Values rows;
  for (const Builder::Values& part : parts) rows.push_back(b.concat(part, 1));
  return b.concat(rows, 0);
}

}  // namespace salicon
