#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ir/kernel/kernel.h"

/// Arithmetic on a kernel's values. Each operator and function appends statements to the kernel
/// that its operands belong to:
///
///     const Vector newMax = max(rowMax, reduceLanes(Opcode::Max, scores));
///     rowSum = rowSum * exp(rowMax - newMax) + reduceLanes(Opcode::Add, exp(scores - newMax));
///
/// A number takes the type of the other operands, and a scalar is broadcast to their lanes. C++
/// evaluates operands in any order, so name the one whose statements must come first.
namespace salicon::kernel {

class Builder;
class Operand;

/// An SSA value of a kernel that is being built.
struct Vector : SsaValue {
  Builder* builder = nullptr;
  /// The narrow float that this F32 was cast from, which a cast back gives again.
  std::optional<SsaValue> widenedFrom;
};

/// A vector in memory or in a register array. Using it loads, and assigning to it stores.
class Ref {
 public:
  Ref(Builder& builder, const Address& address, int lanes)
      : builder_(builder), address_(address), lanes_(lanes) {}
  Ref(const Ref&) = default;

  Vector load() const;
  operator Vector() const { return load(); }

  void operator=(const Operand& value) const;
  void operator=(const Ref& other) const;
  void operator+=(const Operand& term) const;
  void operator*=(const Operand& factor) const;

 private:
  Builder& builder_;
  Address address_;
  int lanes_;
};

/// What an operator takes. At least one of its operands must not be a number.
class Operand {
 public:
  Operand(const Vector& value) : value_(value) {}
  Operand(const Ref& ref) : value_(ref.load()) {}
  Operand(double number) : value_(number) {}

  /// Null for a number.
  const Vector* vector() const { return std::get_if<Vector>(&value_); }
  /// The operand with this many lanes. `dtype` is the type that a number takes.
  Vector materialize(Builder& b, DType dtype, int lanes) const;

 private:
  std::variant<Vector, double> value_;
};

/// For an opcode that is data, such as a reduction's combiner.
Vector compute(Opcode opcode, const std::vector<Operand>& operands);

Vector operator+(const Operand& lhs, const Operand& rhs);
Vector operator-(const Operand& lhs, const Operand& rhs);
Vector operator*(const Operand& lhs, const Operand& rhs);
Vector operator/(const Operand& lhs, const Operand& rhs);
Vector operator==(const Operand& lhs, const Operand& rhs);
Vector operator<(const Operand& lhs, const Operand& rhs);
Vector operator<=(const Operand& lhs, const Operand& rhs);
Vector operator&(const Operand& lhs, const Operand& rhs);
Vector operator|(const Operand& lhs, const Operand& rhs);
Vector operator^(const Operand& lhs, const Operand& rhs);
/// See ShiftRight.
Vector operator>>(const Vector& value, const Operand& bits);
Vector operator!(const Vector& value);

/// Both pass on a NaN from either operand.
Vector min(const Operand& lhs, const Operand& rhs);
Vector max(const Operand& lhs, const Operand& rhs);
/// `a * b + c`. The operators are never fused into one.
Vector fma(const Operand& a, const Operand& b, const Operand& c);
Vector abs(const Vector& value);
Vector sqrt(const Vector& value);
Vector exp(const Vector& value);
Vector log(const Vector& value);
/// CUDA only. See PowerOfTwo.
Vector exp2(const Vector& exponent);

/// Between two numbers, it gives F32.
Vector select(const Vector& condition, const Operand& ifTrue, const Operand& ifFalse);
/// The condition may mention `lane(ifTrue.lanes)`.
Vector select(Expr condition, const Vector& ifTrue, const Operand& ifFalse);

Vector cast(const Vector& value, DType dtype);
Vector bitcast(const Vector& value, DType dtype);
/// The same bytes, as more or fewer lanes of another type.
Vector reinterpret(const Vector& value, DType dtype);

/// The lanes of pieces of one size, in order.
Vector join(const std::vector<Vector>& pieces);
/// Repeats a scalar. A vector that has the lanes already stays as it is.
Vector broadcast(const Vector& value, int lanes);
Vector extract(const Vector& value, int first, int lanes = 1);
/// Combines a power of two of lanes into one, as a tree.
Vector reduceLanes(Opcode combiner, Vector value);

// See the statements of these names.
Vector shuffle(const Vector& value, int distance);
Vector ballot(const Vector& condition);
Vector countBits(const Vector& value);
Vector matrixMultiply(DType operandType, const Vector& lhs, const Vector& rhs,
                      const Vector& accumulators);
Vector dotProduct(const Vector& lhs, const Vector& rhs, const Vector& accumulators);

}  // namespace salicon::kernel
