#include "frontend/shapes/fraction.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace salicon::frontend {
namespace {

/// Larger numbers stand for "no limit", as in a Slice's ends, and arithmetic on them would wrap.
constexpr int64_t kMaxMagnitude = int64_t{1} << 48;
/// An F32 holds every whole number up to this.
constexpr int64_t kMaxExactFloat = int64_t{1} << 24;
constexpr int64_t kMaxDenominator = 1024;

bool isWithin(Expr expr, int64_t lowest, int64_t highest) {
  return expr.bounds().min >= lowest && expr.bounds().max <= highest;
}

/// Squaring a longer polynomial again and again would take all of memory.
bool isShort(Expr expr) {
  constexpr size_t kMostOperands = 64;
  const auto hasFewOperands = [](Expr each) { return each.operands().size() <= kMostOperands; };
  return hasFewOperands(expr) && std::ranges::all_of(expr.operands(), hasFewOperands);
}

bool fits(const Fraction& value, DType dtype) {
  const Expr numerator = value.numerator;
  if (isFloat(dtype)) {
    return !isNarrowFloat(dtype) && value.denominator <= kMaxDenominator &&
           isWithin(numerator, -kMaxExactFloat, kMaxExactFloat);
  }
  if (dtype == DType::Bool || dtype == DType::I64) return true;
  if (dtype == DType::U64) return numerator.bounds().min >= 0;
  return isWithin(numerator, identityOf(Opcode::Max, dtype).integer,
                  identityOf(Opcode::Min, dtype).integer);
}

std::optional<Expr> truncatedQuotient(Expr dividend, Expr divisor) {
  if (divisor.bounds().max < 0) return truncatedQuotient(-dividend, -divisor);
  if (divisor.bounds().min <= 0) return std::nullopt;
  return select(less(dividend, 0), -floorDiv(-dividend, divisor), floorDiv(dividend, divisor));
}

std::optional<Expr> applyToIntegers(Opcode opcode, const std::vector<Expr>& operands) {
  const Expr x = operands.front();
  const Expr y = operands.back();
  // clang-format off
  switch (opcode) {
    case Opcode::Neg: return -x;
    case Opcode::Abs: return max(x, -x);
    case Opcode::Add: return x + y;
    case Opcode::Sub: return x - y;
    case Opcode::Mul: return x * y;
    case Opcode::Div: return truncatedQuotient(x, y);
    case Opcode::Rem:
      if (const auto quotient = truncatedQuotient(x, y)) return x - *quotient * y;
      return std::nullopt;
    case Opcode::Min: return min(x, y);
    case Opcode::Max: return max(x, y);
    case Opcode::Not: return negate(x);
    case Opcode::And: return both(x, y);
    case Opcode::Or: return negate(both(negate(x), negate(y)));
    case Opcode::Xor: return negate(equal(x, y));
    case Opcode::Equal: return equal(x, y);
    case Opcode::Less: return less(x, y);
    case Opcode::LessEqual: return lessEqual(x, y);
    case Opcode::Select: return select(less(0, x), operands[1], y);
    default: return std::nullopt;
  }
  // clang-format on
}

/// Over a common denominator. Each is a power of two, or the float would have been rounded.
std::optional<Fraction> applyToFractions(Opcode opcode, DType dtype,
                                         const std::vector<Fraction>& operands) {
  int64_t common = 1;
  for (const auto& [numerator, denominator] : operands) {
    if (!std::has_single_bit<uint64_t>(denominator)) return std::nullopt;
    if (!isWithin(numerator, -kMaxMagnitude, kMaxMagnitude)) return std::nullopt;
    common = std::max(common, denominator);
  }
  const Fraction& x = operands.front();
  const Fraction& y = operands.back();
  if (opcode == Opcode::Mul) {
    if (!isShort(x.numerator) || !isShort(y.numerator)) return std::nullopt;
    return Fraction{x.numerator * y.numerator, x.denominator * y.denominator};
  }
  if (opcode == Opcode::Div && isFloat(dtype)) {
    const int64_t divisor = y.numerator.constant().value_or(0);
    if (divisor == 0) return std::nullopt;
    const int64_t sign = divisor < 0 ? -1 : 1;
    return Fraction{x.numerator * (sign * y.denominator), x.denominator * divisor * sign};
  }
  std::vector<Expr> numerators;
  numerators.reserve(operands.size());
  for (const Fraction& each : operands) {
    numerators.push_back(each.numerator * (common / each.denominator));
  }
  const std::optional<Expr> result = applyToIntegers(opcode, numerators);
  if (!result) return std::nullopt;
  return Fraction{*result, infoOf(opcode).compares ? 1 : common};
}

std::optional<Fraction> applyUnchecked(Opcode opcode, DType dtype,
                                       const std::vector<Fraction>& operands) {
  const auto& [numerator, denominator] = operands[0];
  if (opcode == Opcode::Floor) return Fraction{floorDiv(numerator, denominator)};
  if (opcode == Opcode::Ceil) return Fraction{ceilDiv(numerator, denominator)};
  if (opcode == Opcode::Cast) {
    if (dtype == DType::Bool) return Fraction{negate(equal(numerator, 0))};
    if (isFloat(dtype) || denominator == 1) return operands[0];
    return Fraction{*truncatedQuotient(numerator, denominator)};
  }
  if (opcode == Opcode::Select && numerator.isConstant()) return operands[numerator == 0 ? 2 : 1];
  if (infoOf(opcode).domain == Domain::Bits && dtype != DType::Bool) return std::nullopt;
  return applyToFractions(opcode, dtype, operands);
}

}  // namespace

std::optional<Fraction> toFraction(const Scalar& scalar) {
  if (scalar.dtype == DType::U64 && scalar.integer < 0) return std::nullopt;
  if (!isFloat(scalar.dtype)) return Fraction{scalar.integer};
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double numerator = scalar.real * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && std::abs(numerator) <= kMaxExactFloat) {
      return Fraction{static_cast<int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

std::optional<Fraction> apply(Opcode opcode, DType dtype, const std::vector<Fraction>& operands) {
  const std::optional<Fraction> result = applyUnchecked(opcode, dtype, operands);
  return result && fits(*result, dtype) ? result : std::nullopt;
}

}  // namespace salicon::frontend
