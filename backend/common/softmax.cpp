#include "backend/common/softmax.h"

namespace salicon {

using kernel::Vector;

Vector logSumExp(kernel::Builder& b, int lanes, const ShiftedRowSum& sum) {
  const Vector zero = b.literal(Scalar::of(DType::F32, 0), lanes);
  const Vector one = b.literal(Scalar::of(DType::F32, 1), lanes);
  const auto ifMaximum = [&](Vector shifted, Vector then, Vector otherwise) {
    return b.compute(Opcode::Select, {b.compute(Opcode::Equal, {shifted, zero}), then, otherwise});
  };
  const Vector maxima = sum([&](Vector shifted) { return ifMaximum(shifted, one, zero); });
  const Vector others = sum(
      [&](Vector shifted) { return ifMaximum(shifted, zero, b.compute(Opcode::Exp, {shifted})); });
  const Vector total = b.compute(Opcode::Add, {maxima, others});
  const Vector lost = b.compute(Opcode::Sub, {others, b.compute(Opcode::Sub, {total, maxima})});
  return b.compute(Opcode::Add,
                   {b.compute(Opcode::Log, {total}), b.compute(Opcode::Div, {lost, total})});
}

}  // namespace salicon
