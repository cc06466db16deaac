// The operations on integer expressions. Each returns a normal form: a polynomial over symbols,
// quotients, remainders, extrema and conditions.
#include <algorithm>
#include <map>
#include <numeric>

#include "ir/expr/expr.h"
#include "ir/expr/expr_node.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

int64_t wrappingAdd(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }
int64_t wrappingMultiply(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * b; }

Expr make(ExprKind kind, std::vector<Expr> operands) {
  return ExprTable::intern({.kind = kind, .operands = std::move(operands)});
}

std::vector<Expr> factorsOf(Expr term) {
  return term.kind() == ExprKind::Product ? term.operands() : std::vector{term};
}

Expr productOf(std::vector<Expr> factors) {
  if (factors.size() <= 1) return factors.empty() ? Expr(1) : factors[0];
  std::ranges::sort(factors, Expr::Order{});
  return make(ExprKind::Product, std::move(factors));
}

/// A sum that is being edited.
struct Polynomial {
  std::map<Expr, int64_t, Expr::Order> terms;
  int64_t offset = 0;

  Polynomial() = default;
  explicit Polynomial(Expr expr) { add(expr, 1); }

  void add(Expr expr, int64_t scale) {
    if (expr.kind() != ExprKind::Sum) {
      int64_t& coefficient = terms[expr];
      coefficient = wrappingAdd(coefficient, scale);
      if (coefficient == 0) terms.erase(expr);
      return;
    }
    offset = wrappingAdd(offset, wrappingMultiply(expr.offset(), scale));
    for (size_t i = 0; i < expr.operands().size(); ++i) {
      add(expr.operands()[i], wrappingMultiply(expr.coefficients()[i], scale));
    }
  }

  /// Whether every term of `part` is here, with the same coefficient.
  bool contains(Expr part) const {
    const Polynomial wanted(part);
    return !wanted.terms.empty() && std::ranges::all_of(wanted.terms, [&](const auto& term) {
      const auto found = terms.find(term.first);
      return found != terms.end() && found->second == term.second;
    });
  }

  Expr intern() const {
    if (offset == 0 && terms.size() == 1 && terms.begin()->second == 1) return terms.begin()->first;
    ExprNode sum{.offset = offset};
    for (const auto& [term, coefficient] : terms) {
      sum.operands.push_back(term);
      sum.coefficients.push_back(coefficient);
    }
    return ExprTable::intern(std::move(sum));
  }
};

Polynomial multiply(Expr lhs, Expr rhs) {
  const Polynomial a(lhs);
  const Polynomial b(rhs);
  Polynomial product;
  product.add(rhs, a.offset);
  for (const auto& [left, leftScale] : a.terms) {
    product.add(left, wrappingMultiply(leftScale, b.offset));
    for (const auto& [right, rightScale] : b.terms) {
      std::vector<Expr> factors = factorsOf(left);
      for (Expr factor : factorsOf(right)) factors.push_back(factor);
      product.add(productOf(std::move(factors)), wrappingMultiply(leftScale, rightScale));
    }
  }
  return product;
}

/// If the sum holds `scale * (x % d)` and also the digits of x above that remainder, joins them:
/// `x % d + d * (x / d)` is x, and `x % d + d * (x / d % e)` is `x % (d * e)`.
bool joinDigits(Polynomial& sum, Expr remainder, Expr scale) {
  const Expr x = remainder.operands()[0];
  const Expr divisor = remainder.operands()[1];
  const Expr quotient = floorDiv(x, divisor);
  const Expr weight = multiply(scale, divisor).intern();
  const auto join = [&](Expr upper, auto whole) {
    const Expr weighted = multiply(weight, upper).intern();
    if (!sum.contains(weighted)) return false;
    sum.add(weighted, -1);
    sum.add(multiply(scale, remainder).intern(), -1);
    sum.add(multiply(scale, whole()).intern(), 1);
    return true;
  };
  if (join(quotient, [&] { return x; })) return true;
  for (const auto& [term, coefficient] : sum.terms) {
    for (Expr upper : factorsOf(term)) {
      if (upper.kind() == ExprKind::Mod && upper.operands()[0] == quotient &&
          join(upper, [&] { return mod(x, divisor * upper.operands()[1]); })) {
        return true;
      }
    }
  }
  return false;
}

bool joinAnyDigits(Polynomial& sum) {
  for (const auto& [term, coefficient] : sum.terms) {
    const std::vector<Expr> factors = factorsOf(term);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (factors[i].kind() != ExprKind::Mod) continue;
      std::vector<Expr> others = factors;
      others.erase(others.begin() + i);
      if (joinDigits(sum, factors[i], multiply(productOf(others), coefficient).intern())) {
        return true;
      }
    }
  }
  return false;
}

/// Undoing an unflatten here is what makes a reshaped tensor's offsets linear again.
Expr normalize(Polynomial sum) {
  while (sum.terms.size() > 1 && joinAnyDigits(sum)) {
  }
  return sum.intern();
}

/// `divisor * quotient + rest`
struct Division {
  Expr quotient;
  Expr rest;
};

Division takeMultiples(Expr dividend, int64_t divisor) {
  Polynomial quotient;
  Polynomial rest;
  const Polynomial sum(dividend);
  for (const auto& [term, coefficient] : sum.terms) {
    if (coefficient % divisor == 0) {
      quotient.add(term, coefficient / divisor);
    } else {
      rest.add(term, coefficient);
    }
  }
  quotient.offset = floorDivide(sum.offset, divisor);
  rest.offset = wrappingAdd(sum.offset, wrappingMultiply(quotient.offset, -divisor));
  return {quotient.intern(), rest.intern()};
}

std::optional<Expr> divideTerms(Expr dividend, Expr divisor) {
  std::vector<Expr> factors = factorsOf(dividend);
  for (Expr factor : factorsOf(divisor)) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return productOf(std::move(factors));
}

/// Long division by a polynomial, for as long as it makes the rest shorter.
Division takeMultiples(Expr dividend, Expr divisor) {
  if (divisor.isConstant()) return takeMultiples(dividend, divisor.value());
  const Polynomial by(divisor);
  const auto [leading, leadingScale] = *std::ranges::max_element(
      by.terms, {}, [](const auto& term) { return factorsOf(term.first).size(); });
  const Polynomial sum(dividend);
  for (const auto& [term, coefficient] : sum.terms) {
    const std::optional<Expr> ratio = divideTerms(term, leading);
    if (!ratio || coefficient % leadingScale != 0) continue;
    const Expr step = *ratio * (coefficient / leadingScale);
    const Expr rest = dividend - step * divisor;
    if (Polynomial(rest).terms.size() >= sum.terms.size()) continue;
    const Division further = takeMultiples(rest, divisor);
    return {step + further.quotient, further.rest};
  }
  return {0, dividend};
}

/// The true quotient and remainder, if the bounds alone decide what is left after the multiples.
std::optional<Division> divideExactly(Expr dividend, Expr divisor) {
  const auto [quotient, rest] = takeMultiples(dividend, divisor);
  const Interval bounds = rest.bounds();
  if (divisor.isConstant()) {
    const int64_t carry = floorDivide(bounds.min, divisor.value());
    if (carry != floorDivide(bounds.max, divisor.value())) return std::nullopt;
    return Division{quotient + carry, rest - divisor * carry};
  }
  const bool isRemainder = rest.kind() == ExprKind::Mod && rest.operands()[1] == divisor;
  if (rest == 0 || isRemainder || (bounds.min >= 0 && (divisor - rest).bounds().min > 0)) {
    return Division{quotient, rest};
  }
  return std::nullopt;
}

struct LowDigits {
  int64_t base;
  Division parts;
};

/// Writes `expr` as `base * high + low` with `0 <= low < base`, for the largest base that divides
/// `modulus` (0 admits any) and one of the coefficients. This takes a vector's lane out of an
/// index.
std::optional<LowDigits> splitLowDigits(Expr expr, int64_t modulus) {
  std::vector<int64_t> bases;
  int64_t common = modulus;
  for (int64_t coefficient : expr.coefficients()) {
    bases.push_back(std::gcd(coefficient, modulus));
    bases.push_back(common = std::gcd(common, coefficient));
  }
  std::ranges::sort(bases, std::greater{});
  bases.erase(std::unique(bases.begin(), bases.end()), bases.end());
  for (int64_t base : bases) {
    if (base <= 1) break;
    if (const auto parts = divideExactly(expr, base)) return LowDigits{base, *parts};
  }
  return std::nullopt;
}

/// For a remainder by a multiple of `divisor`, that multiple.
std::optional<int64_t> wrapsAtMultiple(Expr expr, int64_t divisor) {
  if (expr.kind() != ExprKind::Mod) return std::nullopt;
  const std::optional<int64_t> modulus = expr.operands()[1].constant();
  return modulus && *modulus % divisor == 0 ? std::optional(*modulus / divisor) : std::nullopt;
}

Expr nonNegative(Expr expr) {
  if (expr.bounds().min >= 0) return 1;
  if (expr.bounds().max < 0) return 0;
  if (const auto split = splitLowDigits(expr, 0)) return nonNegative(split->parts.quotient);
  return make(ExprKind::NonNegative, {expr});
}

/// Whether `lhs <= rhs` always holds. The first test is safe at the limits of int64_t.
bool neverAbove(Expr lhs, Expr rhs) {
  if (lhs.bounds().max <= rhs.bounds().min) return true;
  return lhs.bounds().min <= rhs.bounds().max && (rhs - lhs).bounds().min >= 0;
}

Expr makeCommutative(ExprKind kind, Expr lhs, Expr rhs) {
  return Expr::Order{}(lhs, rhs) ? make(kind, {lhs, rhs}) : make(kind, {rhs, lhs});
}

}  // namespace

Expr operator+(Expr lhs, Expr rhs) {
  Polynomial sum(lhs);
  sum.add(rhs, 1);
  return normalize(std::move(sum));
}

Expr operator-(Expr lhs, Expr rhs) { return lhs + -rhs; }
Expr operator-(Expr operand) { return multiply(operand, -1).intern(); }
Expr operator*(Expr lhs, Expr rhs) { return multiply(lhs, rhs).intern(); }

Expr floorDiv(Expr dividend, Expr divisor) {
  expect(divisor.bounds().max > 0, "a divisor is not positive");
  if (const auto exact = divideExactly(dividend, divisor)) return exact->quotient;
  const auto [quotient, rest] = takeMultiples(dividend, divisor);
  if (rest.kind() == ExprKind::FloorDiv) {
    return quotient + floorDiv(rest.operands()[0], rest.operands()[1] * divisor);
  }
  if (const std::optional<int64_t> by = divisor.constant()) {
    if (const auto split = splitLowDigits(rest, *by)) {
      return quotient + floorDiv(split->parts.quotient, *by / split->base);
    }
    if (const auto multiple = wrapsAtMultiple(rest, *by)) {
      return quotient + mod(floorDiv(rest.operands()[0], *by), *multiple);
    }
  }
  return quotient + make(ExprKind::FloorDiv, {rest, divisor});
}

Expr ceilDiv(Expr dividend, Expr divisor) { return floorDiv(dividend + divisor - 1, divisor); }

Expr mod(Expr dividend, Expr divisor) {
  expect(divisor.bounds().max > 0, "a divisor is not positive");
  if (const auto exact = divideExactly(dividend, divisor)) return exact->rest;
  const Expr rest = takeMultiples(dividend, divisor).rest;
  if (const std::optional<int64_t> by = divisor.constant()) {
    if (const auto split = splitLowDigits(rest, *by)) {
      return mod(split->parts.quotient, *by / split->base) * split->base + split->parts.rest;
    }
    if (wrapsAtMultiple(rest, *by)) return mod(rest.operands()[0], *by);
  }
  return make(ExprKind::Mod, {rest, divisor});
}

Expr min(Expr lhs, Expr rhs) {
  if (neverAbove(lhs, rhs)) return lhs;
  return neverAbove(rhs, lhs) ? rhs : makeCommutative(ExprKind::Min, lhs, rhs);
}

Expr max(Expr lhs, Expr rhs) {
  if (neverAbove(lhs, rhs)) return rhs;
  return neverAbove(rhs, lhs) ? lhs : makeCommutative(ExprKind::Max, lhs, rhs);
}

Expr lessEqual(Expr lhs, Expr rhs) {
  if (lhs.bounds().max <= rhs.bounds().min) return 1;
  return lhs.bounds().min > rhs.bounds().max ? Expr(0) : nonNegative(rhs - lhs);
}

Expr less(Expr lhs, Expr rhs) { return negate(lessEqual(rhs, lhs)); }
Expr equal(Expr lhs, Expr rhs) { return both(lessEqual(lhs, rhs), lessEqual(rhs, lhs)); }

Expr both(Expr lhs, Expr rhs) {
  if (lhs.isConstant()) return lhs == 0 ? lhs : rhs;
  if (rhs.isConstant()) return rhs == 0 ? rhs : lhs;
  std::vector<Expr> conditions;
  for (Expr side : {lhs, rhs}) {
    for (Expr condition : side.kind() == ExprKind::All ? side.operands() : std::vector{side}) {
      if (std::ranges::find(conditions, condition) == conditions.end()) {
        conditions.push_back(condition);
      }
    }
  }
  std::ranges::sort(conditions, Expr::Order{});
  return conditions.size() == 1 ? conditions[0] : make(ExprKind::All, std::move(conditions));
}

Expr negate(Expr condition) {
  const bool isComparison = condition.kind() == ExprKind::NonNegative;
  return nonNegative(isComparison ? -condition.operands()[0] - 1 : -condition);
}

Expr select(Expr condition, Expr ifTrue, Expr ifFalse) {
  return ifFalse + condition * (ifTrue - ifFalse);
}

Expr substitute(Expr expr, const std::function<Expr(Expr symbol)>& replace) {
  if (expr.kind() == ExprKind::Symbol) return replace(expr);
  std::vector<Expr> operands;
  operands.reserve(expr.operands().size());
  for (Expr operand : expr.operands()) operands.push_back(substitute(operand, replace));
  if (operands == expr.operands()) return expr;

  switch (expr.kind()) {
    case ExprKind::Sum: {
      Polynomial sum(expr.offset());
      for (size_t i = 0; i < operands.size(); ++i) sum.add(operands[i], expr.coefficients()[i]);
      return normalize(std::move(sum));
    }
    case ExprKind::Product:
      return std::accumulate(operands.begin(), operands.end(), Expr(1), std::multiplies{});
    // A dimension that may be zero divides only indices into an empty tensor.
    case ExprKind::FloorDiv:
      return operands[1] == 0 ? Expr(0) : floorDiv(operands[0], operands[1]);
    case ExprKind::Mod:
      return operands[1] == 0 ? Expr(0) : mod(operands[0], operands[1]);
    case ExprKind::Min:
      return min(operands[0], operands[1]);
    case ExprKind::Max:
      return max(operands[0], operands[1]);
    case ExprKind::NonNegative:
      return nonNegative(operands[0]);
    case ExprKind::All:
      return std::accumulate(operands.begin(), operands.end(), always(), both);
    case ExprKind::Symbol:
      break;
  }
  internalError("unknown kind of expression");
}

Expr substitute(Expr expr, Expr symbol, Expr replacement) {
  if (!expr.dependsOn(symbol)) return expr;
  return substitute(expr, [&](Expr found) { return found == symbol ? replacement : found; });
}

std::optional<int64_t> strideOf(Expr expr, Expr symbol) {
  int64_t stride = 0;
  for (const Polynomial sum(expr); const auto& [term, coefficient] : sum.terms) {
    if (term == symbol) {
      stride = coefficient;
    } else if (term.dependsOn(symbol)) {
      return std::nullopt;
    }
  }
  return stride;
}

bool isMultipleOf(Expr expr, int64_t factor) { return takeMultiples(expr, factor).rest == 0; }

}  // namespace salicon
