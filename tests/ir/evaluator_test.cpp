#include "ir/eval/evaluator.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/graph/builder.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

using Numbers = std::vector<double>;

Numbers numbersOf(const Tensor& tensor) {
  Numbers numbers(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) numbers[i] = tensor.at(i).toDouble();
  return numbers;
}

Numbers folded(Value value) { return numbersOf(fold(value)); }

class Evaluator : public testing::Test {
 protected:
  Value vector(DType dtype, const Numbers& values) {
    return b.constant(Tensor::ofReals(dtype, {std::ssize(values)}, values));
  }

  /// 0, 1, 2, ... in row-major order.
  Value counting(const Shape& shape, DType dtype = DType::F32) {
    return b.reshape(b.cast(b.iota(elementCount(shape)), dtype), shape);
  }

  Graph graph;
  Builder b{graph};
};

TEST_F(Evaluator, ViewsCompose) {
  const Value x = counting({2, 3});
  EXPECT_EQ(folded(b.reshape(b.permute(x, {1, 0}), {6})), Numbers({0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(folded(b.reshape(b.slice(x, 1, 2, 2, -2), {4})), Numbers({2, 0, 5, 3}));
  EXPECT_EQ(folded(b.pad(b.slice(x, 1, 1, 1), {0, 1}, {1, 0}, 9)), Numbers({9, 1, 9, 4, 9, 9}));
  EXPECT_EQ(folded(b.view(counting({6}), Window{0, 2, 2, 3})), Numbers({0, 3, 2, 5}));
  EXPECT_EQ(folded(b.concat({b.slice(x, 1, 0, 1), x}, 1)), Numbers({0, 0, 1, 2, 3, 3, 4, 5}));
  EXPECT_EQ(folded(b.gather(x, vector(DType::I64, {2, 0}), 1)), Numbers({2, 0, 5, 3}));
}

TEST_F(Evaluator, ReshapingSharesStorage) {
  const Value x = vector(DType::F32, {1, 2, 3, 4});
  EXPECT_EQ(fold(b.reshape(x, {2, 2})).data(), x->as<Constant>()->tensor.data());
}

TEST_F(Evaluator, ViewsOfAnySizeCostNoMemory) {
  const Value huge = b.broadcast(counting({4}), {1 << 20, 1 << 20, 4});
  const Value rows = b.reshape(huge, {int64_t{1} << 40, 2, 2});
  EXPECT_EQ(folded(b.slice(rows, 0, 12345, 1)), Numbers({0, 1, 2, 3}));
}

TEST_F(Evaluator, RefusesToCopyOrToSumAHugeView) {
  const Value huge = b.broadcast(counting({4}), {1 << 20, 1 << 20, 4});
  EXPECT_THROW(fold(huge), Error);
  EXPECT_THROW(fold(b.reduce(Opcode::Add, huge, {0, 1})), Error);
  EXPECT_THROW(fold(b.slice(b.reshape(huge, {int64_t{1} << 42}), 0, 5, 1)), Error);
}

TEST_F(Evaluator, IntegersWrapAndDivisionNeverTraps) {
  EXPECT_EQ(folded(b.add(vector(DType::I8, {127, -128}), 1.0)), Numbers({-128, -127}));
  const Value dividend = vector(DType::I64, {-7, 7, -0x1p63});
  const Value divisor = vector(DType::I64, {2, 0, -1});
  EXPECT_EQ(folded(b.div(dividend, divisor)), Numbers({-3, 0, -0x1p63}));
  EXPECT_EQ(folded(b.map(Opcode::Rem, {dividend, divisor})), Numbers({-1, 0, 0}));
  EXPECT_EQ(folded(b.less(1.0, vector(DType::U64, {0, 0x1p63}))), Numbers({0, 1}));
}

TEST_F(Evaluator, CastsSaturateAndRound) {
  const Value x = vector(DType::F32, {-300, -1.9, NAN, 2049});
  EXPECT_EQ(folded(b.cast(x, DType::I8)), Numbers({-128, -1, 0, 127}));
  EXPECT_EQ(folded(b.cast(x, DType::Bool)), Numbers({1, 1, 1, 1}));
  EXPECT_EQ(folded(b.cast(x, DType::F16))[3], 2048);
}

TEST_F(Evaluator, MinAndMaxPassOnNaN) {
  const Value x = vector(DType::F32, {1, NAN, 3});
  EXPECT_TRUE(std::isnan(folded(b.max(x, 0.0))[1]));
  EXPECT_TRUE(std::isnan(folded(b.min(0.0, x))[1]));
  EXPECT_TRUE(std::isnan(folded(b.reduce(Opcode::Max, x, {0}))[0]));
}

TEST_F(Evaluator, ReducesAlongLongShortAndEmptyAxes) {
  const Value x = counting({2, 1001});
  EXPECT_EQ(folded(b.reduce(Opcode::Add, x, {1})), Numbers({500500, 1502501}));
  EXPECT_EQ(folded(b.reduce(Opcode::Add, x, {0}))[1000], 3001);
  EXPECT_EQ(folded(b.reduce(Opcode::Mul, counting({2, 0}), {1})), Numbers({1, 1}));
}

TEST_F(Evaluator, AContractionEqualsItsSumOfProducts) {
  const Value lhs = b.sub(counting({2, 130, 3}, DType::I64), 400.0);
  const Value rhs = counting({2, 130, 140}, DType::I64);
  const Value products = b.mul(b.reshape(lhs, {2, 130, 1, 3}), b.reshape(rhs, {2, 130, 140, 1}));
  EXPECT_EQ(folded(b.contract(lhs, {1, 3, 2}, rhs, {1, 3, 0}, 3)),
            folded(b.permute(b.reduce(Opcode::Add, products, {1}), {1, 0, 2})));
}

TEST_F(Evaluator, ALongChainNeedsNoDeepStack) {
  const Value one = b.scalar(DType::I32, 1);
  Value total = one;
  for (int i = 0; i < 100000; ++i) total = b.add(total, one);
  EXPECT_EQ(folded(total), Numbers({100001}));
}

TEST_F(Evaluator, Float64ArithmeticKeepsWhatTypedArithmeticRoundsAway) {
  const Value x = b.input("x", {DType::F16, {}});
  graph.addOutput("y", b.sub(b.add(x, 1.0), x));
  const std::vector inputs{Tensor::of(Scalar::of(DType::F16, 4096))};
  EXPECT_EQ(numbersOf(evaluate(graph, inputs)[0]), Numbers({0}));
  const Tensor exact = evaluate(graph, inputs, Arithmetic::Float64)[0];
  EXPECT_EQ(exact.dtype(), DType::F64);
  EXPECT_EQ(numbersOf(exact), Numbers({1}));
}

TEST_F(Evaluator, InputsBindDimensionsWithinTheirBounds) {
  const Expr n = Expr::symbol("n", {1, 3});
  graph.addOutput("y", b.add(b.input("x", {DType::I64, {n}}), b.iota(n, n)));
  const auto run = [&](DType dtype, const Numbers& x) {
    return numbersOf(evaluate(graph, std::vector{Tensor::ofReals(dtype, {std::ssize(x)}, x)})[0]);
  };
  EXPECT_EQ(run(DType::I64, {10, 20}), Numbers({12, 23}));
  EXPECT_THROW(run(DType::I64, {1, 2, 3, 4}), Error);
  EXPECT_THROW(run(DType::F32, {1}), Error);
}

TEST_F(Evaluator, ACheckThrowsOnlyIfItFails) {
  const Value x = counting({3});
  EXPECT_EQ(folded(b.check(b.less(x, 3.0), x, "too large")), Numbers({0, 1, 2}));
  EXPECT_THROW(fold(b.check(b.less(x, 2.0), x, "too large")), Error);
}

}  // namespace
}  // namespace salicon
