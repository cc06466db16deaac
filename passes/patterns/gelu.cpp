// Exporters order GELU's sums and products in many ways. All of them multiply out to the same
// polynomials, so those are what is compared.
#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

/// No spelling has a longer chain of operations on either side of its erf or tanh.
constexpr int kDeepest = 6;

/// Coefficients, by the powers of the operand and of the erf or tanh.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial product(const Polynomial& lhs, const Polynomial& rhs) {
  Polynomial result;
  for (const auto& [left, a] : lhs) {
    for (const auto& [right, b] : rhs) {
      result[{left.first + right.first, left.second + right.second}] += a * b;
    }
  }
  return result;
}

Polynomial times(const Polynomial& polynomial, double factor) {
  return product(polynomial, {{{0, 0}, factor}});
}

bool isArithmetic(Value node) {
  return node->isMap(Opcode::Add) || node->isMap(Opcode::Sub) || node->isMap(Opcode::Mul) ||
         node->isMap(Opcode::Div) || node->isMap(Opcode::Neg);
}

std::optional<Polynomial> expand(Value value, Value x, Value curve, int depth = 0) {
  if (unwiden(value) == x) return Polynomial{{{1, 0}, 1}};
  if (const auto number = uniformValue(value)) return Polynomial{{{0, 0}, *number}};
  value = uncast(value);
  if (value == curve) return Polynomial{{{0, 1}, 1}};
  if (!isArithmetic(value) || depth == kDeepest) return std::nullopt;

  std::optional<Polynomial> lhs = expand(value->operands[0], x, curve, depth + 1);
  if (!lhs) return std::nullopt;
  if (value->isMap(Opcode::Neg)) return times(*lhs, -1);
  if (value->isMap(Opcode::Div)) {
    const std::optional<double> divisor = uniformValue(value->operands[1]);
    return divisor ? std::optional(times(*lhs, 1 / *divisor)) : std::nullopt;
  }
  const std::optional<Polynomial> rhs = expand(value->operands[1], x, curve, depth + 1);
  if (!rhs) return std::nullopt;
  if (value->isMap(Opcode::Mul)) return product(*lhs, *rhs);
  for (const auto& [powers, coefficient] : times(*rhs, value->isMap(Opcode::Sub) ? -1 : 1)) {
    (*lhs)[powers] += coefficient;
  }
  return lhs;
}

/// Equal to within the rounding of a few constants of this type.
bool agrees(const std::optional<Polynomial>& found, const Polynomial& wanted, DType dtype) {
  const double tolerance = dtype == DType::BF16  ? 1e-2
                           : dtype == DType::F16 ? 2e-3
                           : dtype == DType::F32 ? 2e-6
                                                 : 1e-14;
  return found && std::ranges::equal(*found, wanted, [&](const auto& lhs, const auto& rhs) {
           return lhs.first == rhs.first && std::abs(lhs.second / rhs.second - 1) < tolerance;
         });
}

/// The value, and those that it is computed from by a few steps of arithmetic.
void collectTerms(Value value, std::vector<Value>& terms, int depth = 0) {
  if (std::ranges::count(terms, unwiden(value)) != 0) return;
  terms.push_back(unwiden(value));
  if (!isArithmetic(uncast(value)) || depth == kDeepest) return;
  for (Value operand : uncast(value)->operands) collectTerms(operand, terms, depth + 1);
}

}  // namespace

std::optional<Match> matchGelu(Value root, const Uses& /*uses*/) {
  if (!isArithmetic(root)) return std::nullopt;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Polynomial ofErf{{{1, 0}, 1 / std::numbers::sqrt2}};
  const Polynomial ofTanh{{{1, 0}, slope}, {{3, 0}, slope * 0.044715}};

  std::vector<Value> outer;
  collectTerms(root, outer);
  for (Value term : outer) {
    const Value curve = uncast(term);
    const bool approximate = curve->isMap(Opcode::Tanh);
    if (!approximate && !curve->isMap(Opcode::Erf)) continue;
    std::vector<Value> inner;
    collectTerms(curve->operands[0], inner);
    for (Value x : inner) {
      // Both curves are odd, so 1 - erf(-x), which is how erfc arrives, serves as well.
      for (const double sign : {1, -1}) {
        const Polynomial argument = times(approximate ? ofTanh : ofErf, sign);
        const Polynomial whole{{{1, 0}, 0.5}, {{1, 1}, sign / 2}};
        if (agrees(expand(curve->operands[0], x, nullptr), argument, root->dtype()) &&
            agrees(expand(root, x, curve), whole, root->dtype())) {
          return unaryMatch(Gelu{approximate}, x, root);
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace salicon
