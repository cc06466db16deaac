#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {

/// Gaussian elimination with partial pivoting. A pivot's row is not moved, but marked as used; each
/// unused row above it would have been one exchange of neighbours, and so changes the sign.
Value define(Builder& b, const Determinant& /*determinant*/, const std::vector<Value>& operands) {
  const Value matrices = operands.at(0);
  if (matrices->rank() != 3 || matrices->shape()[1] != matrices->shape()[2]) {
    refuse("{} is not a list of square matrices", toString(matrices->type));
  }
  const Expr count = matrices->shape()[0];
  const Expr size = matrices->shape()[1];
  const auto number = [&](double value) { return b.scalar(matrices->dtype(), value); };
  const auto bothHold = [&](Value lhs, Value rhs) { return b.map(Opcode::And, {lhs, rhs}); };
  const auto eliminate = [&](Expr index, const Builder::Values& carried) -> Builder::LoopValues {
    const auto [rest, isUnused, product] = std::tuple(carried[0], carried[1], carried[2]);
    const Value rows = alignAt(b, b.iota(size), 1, 3);
    const Value column = b.slice(rest, 2, index, 1);
    const Value sizes = b.select(isUnused, b.map(Opcode::Abs, {column}), number(-1));
    const Value isSmaller = b.less(sizes, b.reduce(Opcode::Max, sizes, {1}, true));
    const Value isCandidate = bothHold(isUnused, b.map(Opcode::Not, {isSmaller}));
    const Value chosen =
        b.reduce(Opcode::Min, b.select(isCandidate, rows, b.dimension(size)), {1}, true);
    const Value isChosen = b.map(Opcode::Equal, {rows, chosen});
    const Value row = b.reduce(Opcode::Add, b.select(isChosen, rest, number(0)), {1}, true);
    const Value pivot = b.slice(row, 2, index, 1);
    const Value stays = bothHold(isUnused, b.map(Opcode::Not, {isChosen}));
    const Value flips = b.select(bothHold(isUnused, b.less(rows, chosen)), number(-1), number(1));
    const Value sign = b.reduce(Opcode::Mul, flips, {1}, true);
    const Value isNeeded = bothHold(stays, b.cast(pivot, DType::Bool));
    const Value factors = b.select(isNeeded, b.div(column, pivot), number(0));
    return {{b.sub(rest, b.mul(factors, row)), stays, b.mul(product, b.mul(sign, pivot))}};
  };
  const Builder::Values initial{matrices, b.broadcast(b.scalar(DType::Bool, 1), {count, size, 1}),
                                b.broadcast(number(1), {count, 1, 1})};
  return b.reshape(b.loop(size, initial, eliminate).carried[2], {count});
}

}  // namespace salicon
