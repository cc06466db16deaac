#include "frontend/shapes/assumptions.h"

#include <algorithm>

#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// Each doubles the arms.
constexpr size_t kMostNestedForks = 4;

}  // namespace

bool Assumptions::decide(Builder& b, Expr condition, const std::string& what) const {
  if (condition.isConstant()) return condition != 0;
  for (const Answer& answer : answers) {
    if (answer.condition == condition) return answer.holds;
    if (answer.condition == negate(condition)) return !answer.holds;
  }
  if (obstacle.empty() && answers.size() < kMostNestedForks) throw Undecided{condition, what};
  b.require(negate(condition),
            fmt::format("{}, which changes a rank {}", what,
                        obstacle.empty() ? "while too many others are open" : obstacle));
  return false;
}

Assumptions Assumptions::with(Expr condition, bool holds) const {
  Assumptions more = *this;
  more.answers.push_back({condition, holds});
  return more;
}

bool Assumptions::provesEqual(Expr lhs, Expr rhs) const {
  const auto isAssumed = [&](Expr condition) {
    return std::ranges::any_of(answers, [&](const Answer& answer) {
      return answer.condition == (answer.holds ? condition : negate(condition));
    });
  };
  const auto pinned = [&](Expr symbol) { return isAssumed(equal(symbol, 1)) ? Expr(1) : symbol; };
  return substitute(lhs, pinned) == substitute(rhs, pinned) || isAssumed(equal(lhs, rhs));
}

}  // namespace salicon::frontend
