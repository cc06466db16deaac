#include "backend/common/row.h"

#include <cmath>

namespace salicon {
namespace {

using kernel::Vector;

/// log(sum(exp(x - rowMax))). The maximum's term is 1, beside which a sum loses the small terms,
/// and they are all there is to a confident class's log-probability. So they are summed apart.
Vector logSumExp(Row& row, const Vector& rowMax) {
  const Vector maxima = row.sum([&](const Vector& x) { return select(x - rowMax == 0, 1, 0); });
  const Vector others = row.sum([&](const Vector& x) {
    const Vector shifted = x - rowMax;
    return select(shifted == 0, 0, exp(shifted));
  });
  const Vector rowSum = maxima + others;
  const Vector roundingError = others - (rowSum - maxima);
  return log(rowSum) + roundingError / rowSum;
}

void logSoftmax(Row& row) {
  const Vector rowMax = row.max();
  const Vector logSum = logSumExp(row, rowMax);
  row.map([=](const Vector& x) { return x - rowMax - logSum; });
}

void softmax(Row& row, const Softmax& op) {
  const Vector rowMax = row.max();
  const Vector isMasked = rowMax == -HUGE_VAL;
  const Vector shift = op.zeroesMaskedRows ? select(isMasked, 0, rowMax) : rowMax;
  row.map([=](const Vector& x) { return exp(x - shift); });
  const Vector rowSum = row.sum();
  const Vector scale = 1 / (op.zeroesMaskedRows ? select(isMasked, 1, rowSum) : rowSum);
  row.map([=](const Vector& x) { return x * scale; });
}

/// The variance is summed after the mean is subtracted, which keeps it exact beside a large mean.
void normalize(Row& row, const Normalization& op, Expr length) {
  const auto average = [&](const Vector& sum) {
    return sum / cast(sum.builder->index(length, sum.lanes), DType::F32);
  };
  if (op.centered) {
    const Vector mean = average(row.sum());
    row.map([=](const Vector& x) { return x - mean; });
  }
  const Vector variance = average(row.sum([](const Vector& x) { return x * x; }));
  const Vector scale = 1 / sqrt(variance + op.epsilon);
  row.map([=](const Vector& x) { return x * scale; });
}

}  // namespace

Elementwise compose(Elementwise first, Elementwise second) {
  return [first = std::move(first), second = std::move(second)](const Vector& x) {
    return second(first(x));
  };
}

void applyComposite(Value composite, Row& row, Expr length) {
  if (const auto* op = composite->asComposite<Normalization>()) return normalize(row, *op, length);
  const Softmax& op = *composite->asComposite<Softmax>();
  op.logarithm ? logSoftmax(row) : softmax(row, op);
}

}  // namespace salicon
