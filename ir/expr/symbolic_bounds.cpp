#include "ir/expr/symbolic_bounds.h"

#include <algorithm>
#include <span>

namespace salicon {
namespace {

struct Range {
  Expr least;
  Expr most;
};

/// Interval arithmetic whose ends are expressions.
Range rangeOf(Expr expr, const IsUnknown& isUnknown) {
  if (!isUnknown(expr)) return {expr, expr};
  const Range plain = {expr.bounds().min, expr.bounds().max};
  // Beyond this the ends could wrap, where the constant bounds saturate.
  constexpr int64_t kLargest = int64_t{1} << 48;
  const auto isModest = [](Expr each) {
    return each.bounds().min >= -kLargest && each.bounds().max <= kLargest;
  };
  const bool selects = expr.kind() == ExprKind::Min || expr.kind() == ExprKind::Max;
  if (!selects && !std::ranges::all_of(expr.operands(), isModest)) return plain;

  std::vector<Range> operands;
  for (const Expr operand : expr.operands()) operands.push_back(rangeOf(operand, isUnknown));
  const auto fold = [&](Expr (*rising)(Expr, Expr)) {
    Range result = operands.front();
    for (const auto& [least, most] : std::span(operands).subspan(1)) {
      result = {rising(result.least, least), rising(result.most, most)};
    }
    return result;
  };
  switch (expr.kind()) {
    case ExprKind::Sum: {
      Range sum = {expr.offset(), expr.offset()};
      for (size_t index = 0; auto [least, most] : operands) {
        const int64_t coefficient = expr.coefficients()[index++];
        if (coefficient < 0) std::swap(least, most);
        sum = {sum.least + least * coefficient, sum.most + most * coefficient};
      }
      return sum;
    }
    case ExprKind::Product: {
      const auto isNatural = [](const Range& range) { return range.least.bounds().min >= 0; };
      return std::ranges::all_of(operands, isNatural) ? fold(operator*) : plain;
    }
    case ExprKind::FloorDiv:
      return isUnknown(expr.operands()[1]) ? plain : fold(floorDiv);
    case ExprKind::Min:
      return fold(min);
    case ExprKind::Max:
      return fold(max);
    default:
      return plain;
  }
}

}  // namespace

Expr knownUpperBound(Expr expr, const IsUnknown& isUnknown) {
  return isUnknown(expr) ? min(rangeOf(expr, isUnknown).most, expr.bounds().max) : expr;
}

}  // namespace salicon
