#include "ir/expr/expr.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <limits>

#include "ir/types/type.h"

namespace salicon {
namespace {

Expr below(const std::string& name, int64_t extent) { return Expr::symbol(name, {0, extent - 1}); }

TEST(Expr, EqualPolynomialsAreOneExpression) {
  const Expr a = below("a", 100);
  const Expr b = below("b", 100);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a - (a + b), -b);
}

TEST(Expr, ALaneLeavesQuotientsRemaindersAndComparisons) {
  const Expr vector = below("vector", 1000);
  const Expr lane = below("lane", 8);
  const Expr index = vector * 8 + lane;
  EXPECT_EQ(floorDiv(index, 64), floorDiv(vector, 8));
  EXPECT_EQ(strideOf(mod(index, 64), lane), 1);
  EXPECT_EQ(less(index, 800), less(vector, 100));
  EXPECT_EQ(strideOf(mod(index, 12), lane), std::nullopt);
}

TEST(Expr, FlattenUndoesUnflatten) {
  const Expr index = below("index", 1 << 20);
  const Expr height = Expr::symbol("height", {1, 64});
  for (const Shape& shape :
       {Shape{5, 7, 1, 3}, Shape{2, height, 8}, Shape{4, height + 2, height}}) {
    EXPECT_EQ(flatten(unflatten(index, shape), shape), index) << toString(shape);
  }
}

TEST(Expr, DividesByAPolynomial) {
  const Expr n = Expr::symbol("n", {1, 8});
  const Expr h = Expr::symbol("h", {1, 64});
  EXPECT_EQ(floorDiv(n * (h + 2) * 6, (h + 2) * 3), n * 2);
}

TEST(Expr, BoundsDecideComparisonsAndExtrema) {
  const Expr n = Expr::symbol("n", {1, 8});
  EXPECT_EQ(less(0, n), always());
  EXPECT_EQ(equal(n, 9), 0);
  EXPECT_EQ(min(n, std::numeric_limits<int64_t>::max()), n);
  EXPECT_EQ(max(n, std::numeric_limits<int64_t>::min()), n);
  EXPECT_EQ(max(n + 1, n), n + 1);
}

TEST(Expr, PrintsAsArithmetic) {
  const Expr n = Expr::symbol("n", {1, 80});
  EXPECT_EQ(toString(floorDiv(n + 1, 2) * 3 - n - 4), "-n + 3*((n + 1)/2) - 4");
}

/// An expression, and its value as plain arithmetic gives it.
struct Sample {
  Expr expr;
  int64_t value;
};

int64_t floored(int64_t a, int64_t b) { return (a - ((a % b) + b) % b) / b; }

Sample randomSample(const std::vector<Sample>& symbols, int depth) {
  const auto upTo = [](int64_t count) {
    return *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, count));
  };
  const auto constant = [&] {
    const int64_t value = *rc::gen::element(1, 2, 3, 4, 6, 8, 12, 16, 24);
    return Sample{value, value};
  };
  if (depth == 0) return upTo(4) == 0 ? constant() : symbols[upTo(std::ssize(symbols))];
  const Sample a = randomSample(symbols, depth - 1);
  const Sample b = randomSample(symbols, static_cast<int>(upTo(depth)));
  const Sample by = upTo(4) == 0 ? symbols.back() : constant();
  const int64_t quotient = floored(a.value, by.value);
  switch (upTo(10)) {
    case 0:
      return {a.expr - b.expr, a.value - b.value};
    case 1:
      return {a.expr * symbols[0].expr, a.value * symbols[0].value};
    case 2:
      return {floorDiv(a.expr, by.expr), quotient};
    case 3:
      return {mod(a.expr, by.expr), a.value - quotient * by.value};
    case 4:
      return {min(a.expr, b.expr), std::min(a.value, b.value)};
    case 5:
      return {max(a.expr, b.expr), std::max(a.value, b.value)};
    case 6:
      return {select(less(a.expr, b.expr), a.expr, by.expr),
              a.value < b.value ? a.value : by.value};
    case 7:
      return {mod(floorDiv(a.expr, by.expr), 3) * by.expr + mod(a.expr, by.expr) + b.expr,
              a.value - floored(quotient, 3) * 3 * by.value + b.value};
    default:
      return {a.expr * by.expr + b.expr, a.value * by.value + b.value};
  }
}

TEST(Expr, SimplifyingKeepsTheValueAndBoundsHoldIt) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Sample> symbols;
    for (const Interval bounds : {Interval{0, 3}, {0, 7}, {0, 200}, {-9, 9}, {1, 6}}) {
      symbols.push_back({Expr::symbol("s" + std::to_string(symbols.size()), bounds),
                         *rc::gen::resize(100, rc::gen::inRange(bounds.min, bounds.max + 1))});
    }
    for (int i = 0; i < 20; ++i) {
      const auto [expr, value] = randomSample(symbols, 4);
      const Expr evaluated = substitute(expr, [&](Expr symbol) {
        return Expr(std::ranges::find(symbols, symbol, &Sample::expr)->value);
      });
      RC_LOG() << toString(expr) << '\n';
      RC_ASSERT(evaluated.value() == value);
      RC_ASSERT(expr.bounds().min <= value);
      RC_ASSERT(value <= expr.bounds().max);
    }
  }));
}

}  // namespace
}  // namespace salicon
