#include "ir/kernel/vector.h"

#include <algorithm>

#include "ir/kernel/builder.h"
#include "ir/support/error.h"

namespace salicon::kernel {

Vector Ref::load() const { return builder_.load(address_, lanes_); }

void Ref::operator=(const Operand& value) const {
  builder_.store(address_,
                 value.materialize(builder_, builder_.array(address_.array).dtype, lanes_));
}

void Ref::operator=(const Ref& other) const { *this = Operand(other); }
void Ref::operator+=(const Operand& term) const { *this = *this + term; }
void Ref::operator*=(const Operand& factor) const { *this = *this * factor; }

Vector Operand::materialize(Builder& b, DType dtype, int lanes) const {
  return vector() ? broadcast(*vector(), lanes)
                  : b.literal(Scalar::of(dtype, std::get<double>(value_)), lanes);
}

Vector compute(Opcode opcode, const std::vector<Operand>& operands) {
  Builder* b = nullptr;
  DType dtype = DType::F32;
  int lanes = 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Vector* vector = operands[i].vector();
    if (!vector) continue;
    b = vector->builder;
    lanes = std::max(lanes, vector->lanes);
    if (opcode != Opcode::Select || i > 0) dtype = vector->dtype;
  }
  if (!b) internalError("an operation has no operand in a kernel");
  std::vector<SsaValue> values;
  values.reserve(operands.size());
  for (const Operand& operand : operands) values.push_back(operand.materialize(*b, dtype, lanes));
  return b->define(Compute{opcode}, std::move(values),
                   infoOf(opcode).compares ? DType::Bool : dtype, lanes);
}

Vector operator+(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Add, {lhs, rhs});
}
Vector operator-(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Sub, {lhs, rhs});
}
Vector operator*(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Mul, {lhs, rhs});
}
Vector operator/(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Div, {lhs, rhs});
}
Vector operator==(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Equal, {lhs, rhs});
}
Vector operator<(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Less, {lhs, rhs});
}
Vector operator<=(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::LessEqual, {lhs, rhs});
}
Vector operator&(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::And, {lhs, rhs});
}
Vector operator|(const Operand& lhs, const Operand& rhs) { return compute(Opcode::Or, {lhs, rhs}); }
Vector operator^(const Operand& lhs, const Operand& rhs) {
  return compute(Opcode::Xor, {lhs, rhs});
}
Vector operator>>(const Vector& value, const Operand& bits) {
  const Vector by = cast(bits.materialize(*value.builder, value.dtype, value.lanes), value.dtype);
  return value.builder->define(ShiftRight{}, {value, by}, value.dtype, value.lanes);
}
Vector operator!(const Vector& value) { return compute(Opcode::Not, {value}); }

Vector min(const Operand& lhs, const Operand& rhs) { return compute(Opcode::Min, {lhs, rhs}); }
Vector max(const Operand& lhs, const Operand& rhs) { return compute(Opcode::Max, {lhs, rhs}); }
Vector fma(const Operand& a, const Operand& b, const Operand& c) {
  return compute(Opcode::Fma, {a, b, c});
}
Vector abs(const Vector& value) { return compute(Opcode::Abs, {value}); }
Vector sqrt(const Vector& value) { return compute(Opcode::Sqrt, {value}); }
Vector exp(const Vector& value) { return compute(Opcode::Exp, {value}); }
Vector log(const Vector& value) { return compute(Opcode::Log, {value}); }

Vector exp2(const Vector& exponent) {
  return exponent.builder->define(PowerOfTwo{}, {exponent}, DType::F32, exponent.lanes);
}

Vector select(const Vector& condition, const Operand& ifTrue, const Operand& ifFalse) {
  return compute(Opcode::Select, {condition, ifTrue, ifFalse});
}

Vector select(Expr condition, const Vector& ifTrue, const Operand& ifFalse) {
  if (condition == always()) return ifTrue;
  return select(ifTrue.builder->condition(condition, ifTrue.lanes), ifTrue, ifFalse);
}

Vector cast(const Vector& value, DType dtype) {
  if (value.dtype == dtype) return value;
  if (value.widenedFrom && value.widenedFrom->dtype == dtype) {
    return {*value.widenedFrom, value.builder, std::nullopt};
  }
  if ((isNarrowFloat(value.dtype) || isNarrowFloat(dtype)) && value.dtype != DType::F32 &&
      dtype != DType::F32) {
    return cast(cast(value, DType::F32), dtype);
  }
  Vector result = value.builder->define(Compute{Opcode::Cast}, {value}, dtype, value.lanes);
  if (isNarrowFloat(value.dtype)) result.widenedFrom = value;
  return result;
}

Vector bitcast(const Vector& value, DType dtype) {
  return value.builder->define(Compute{Opcode::Bitcast}, {value}, dtype, value.lanes);
}

Vector reinterpret(const Vector& value, DType dtype) {
  if (value.dtype == dtype) return value;
  return value.builder->define(Reinterpret{}, {value}, dtype,
                               value.lanes * bytesOf(value.dtype) / bytesOf(dtype));
}

Vector join(const std::vector<Vector>& pieces) {
  const Vector& first = pieces.front();
  if (pieces.size() == 1) return first;
  return first.builder->define(Join{}, {pieces.begin(), pieces.end()}, first.dtype,
                               first.lanes * static_cast<int>(pieces.size()));
}

Vector broadcast(const Vector& value, int lanes) {
  if (value.lanes == lanes) return value;
  expect(value.lanes == 1, "operands differ in lanes");
  return join(std::vector(lanes, value));
}

Vector extract(const Vector& value, int first, int lanes) {
  if (lanes == value.lanes) return value;
  return value.builder->define(Extract{first}, {value}, value.dtype, lanes);
}

Vector reduceLanes(Opcode combiner, Vector value) {
  for (int half = value.lanes / 2; half > 0; half /= 2) {
    value = compute(combiner, {extract(value, 0, half), extract(value, half, half)});
  }
  return value;
}

Vector shuffle(const Vector& value, int distance) {
  return value.builder->define(Shuffle{distance}, {value}, value.dtype, value.lanes);
}

Vector ballot(const Vector& condition) {
  return condition.builder->define(Ballot{}, {condition}, DType::U32, 1);
}

Vector countBits(const Vector& value) {
  return value.builder->define(CountBits{}, {value}, value.dtype, value.lanes);
}

Vector matrixMultiply(DType operandType, const Vector& lhs, const Vector& rhs,
                      const Vector& accumulators) {
  return lhs.builder->define(MatrixMultiply{operandType}, {lhs, rhs, accumulators},
                             accumulators.dtype, accumulators.lanes);
}

Vector dotProduct(const Vector& lhs, const Vector& rhs, const Vector& accumulators) {
  return lhs.builder->define(DotProduct{}, {lhs, rhs, accumulators}, accumulators.dtype,
                             accumulators.lanes);
}

}  // namespace salicon::kernel
