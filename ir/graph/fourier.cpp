#include "ir/graph/fourier.h"

#include <numbers>

#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// cos(pi / 2 * quarters / length), for I64 `quarters` from 0 up to `5 * length`. Angles are
/// reduced as integers, so that large ones lose nothing and a right angle gives exactly 0.
Value cosineOfQuarters(Builder& b, Value quarters, Expr length, DType dtype) {
  const Value unit = b.div(std::numbers::pi / 2, b.cast(b.dimension(length), DType::F64));
  const Value cosine = b.map(Opcode::Cos, {b.mul(b.cast(quarters, DType::F64), unit)});
  const Value fromHalfTurn = b.map(Opcode::Abs, {b.sub(quarters, b.dimension(2 * length))});
  const Value isRightAngle = b.map(Opcode::Equal, {fromHalfTurn, b.dimension(length)});
  return b.cast(b.select(isRightAngle, b.scalar(DType::F64, 0), cosine), dtype);
}

}  // namespace

Value rootsOfUnity(Builder& b, Value numerators, Expr denominator, bool conjugates, DType dtype) {
  const Value shift = b.iota(2, 0, conjugates ? -denominator : denominator);
  const Value quarters = b.add(withAxis(b, b.mul(numerators, 4.0), numerators->rank()), shift);
  return cosineOfQuarters(b, b.map(Opcode::Abs, {quarters}), denominator, dtype);
}

Value conjugate(Builder& b, Value x) { return b.mul(x, b.cast(b.iota(2, 1, -2), x->dtype())); }

Value complexProduct(Builder& b, Value lhs, Value rhs) {
  const auto part = [&](int which) { return b.slice(rhs, rhs->rank() - 1, which, 1); };
  const Value across = conjugate(b, b.mul(reverse(b, lhs, lhs->rank() - 1), part(1)));
  return b.sub(b.mul(lhs, part(0)), across);
}

Value transformByMatmul(Builder& b, Value x, Expr length, Expr wanted, bool inverse) {
  // The matrix is [n, k, part, result's part].
  const auto along = [&](int axis, Expr extent, Expr step) {
    return alignAt(b, b.iota(extent, 0, step), axis, 4);
  };
  const Value product = b.mul(along(0, x->shape()[1], inverse ? -4 : 4), along(1, wanted, 1));
  const Value shift = b.sub(along(3, 2, length), along(2, x->shape()[3], length));
  const Value quarters =
      b.map(Opcode::Rem, {b.map(Opcode::Abs, {b.add(product, shift)}), b.dimension(4 * length)});
  return b.contract(x, {0, 4, 2, 5}, cosineOfQuarters(b, quarters, length, x->dtype()),
                    {4, 1, 5, 3}, 4);
}

Value define(Builder& b, const Fourier& fourier, const std::vector<Value>& operands) {
  Value x = operands.at(Fourier::kSignal);
  if (x->rank() != 4 || x->shape()[3] != 2 ||
      operands.at(Fourier::kRoots)->shape() != Shape{x->shape()[1], 2}) {
    refuse("these are not lines of complex numbers and their roots of unity");
  }
  if (operands.size() > Fourier::kFactors) x = complexProduct(b, x, operands[Fourier::kFactors]);
  return transformByMatmul(b, x, x->shape()[1], x->shape()[1], fourier.inverse);
}

}  // namespace salicon
