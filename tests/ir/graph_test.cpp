#include <gmock/gmock.h>

#include "ir/graph/rewrite.h"
#include "ir/graph/text/text.h"
#include "ir/support/error.h"
#include "ir/support/narrow_float.h"
#include "ir/verify/verifier.h"

namespace salicon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class GraphTest : public testing::Test {
 protected:
  Value input(Shape shape) {
    return b.input("x" + std::to_string(graph.inputs().size()), {DType::F32, std::move(shape)});
  }

  Graph graph;
  Builder b{graph};
};

TEST_F(GraphTest, ShapesThatCannotAgreeAreRefused) {
  EXPECT_THAT([&] { b.add(input({2, 3}), input({4})); },
              ThrowsMessage<Error>(HasSubstr("2x3 and 4 cannot be broadcast")));
}

TEST_F(GraphTest, ShapesThatMayAgreeBecomeARequirement) {
  const Expr n = Expr::symbol("n", {2, 8});
  const Expr m = Expr::symbol("m", {2, 8});
  const Value lhs = input({n});
  graph.addOutput("y", b.add(lhs, input({m})));
  ASSERT_EQ(graph.shapeGuards().size(), 1);
  EXPECT_EQ(graph.shapeGuards()[0].condition, equal(n, m));
  verify(graph);
}

TEST_F(GraphTest, AConvolutionHasSymbolicExtents) {
  const Expr side = Expr::symbol("side", {8, 64});
  const Value y =
      b.composite(Convolution{{2}, {1}, {1}, {1}}, {input({1, 3, side}), input({8, 3, 3})});
  EXPECT_EQ(y->shape(), (Shape{1, 8, ceilDiv(side, 2)}));
}

TEST_F(GraphTest, TheVerifierNamesAMistypedNode) {
  const Value x = input({2, 3});
  graph.append(Map{Opcode::Less}, {x, x}, x->type, {{"Less", "compare"}});
  EXPECT_THAT([&] { verify(graph); }, ThrowsMessage<std::logic_error>(HasSubstr("Less 'compare'")));
}

TEST_F(GraphTest, TheVerifierFindsAnUnboundSymbol) {
  b.iota(Expr::symbol("stray", {1, 4}));
  EXPECT_THAT([&] { verify(graph); },
              ThrowsMessage<std::logic_error>(HasSubstr("nothing binds stray")));
}

TEST_F(GraphTest, RewritingMergesEqualNodesAndDropsUnusedOnes) {
  const Value x = input({4});
  b.map(Opcode::Exp, {x});
  graph.addOutput("y", b.add(b.mul(x, x), b.mul(x, x)));
  const Graph result = rewrite(graph, [](Builder&, Value, const auto&) { return nullptr; });
  EXPECT_EQ(toString(result),
            "%0: f32[4] = input(\"x0\")\n%1: f32[4] = mul %0, %0\n%2: f32[4] = add %1, %1\n"
            "output(\"y\") %2\n");
}

TEST(NarrowFloat, EveryNumberSurvivesWidening) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    if ((bits & 0x7FFF) <= 0x7C00) {
      ASSERT_EQ(narrowToF16(widenF16(bits)), bits);
    }
    if ((bits & 0x7FFF) <= 0x7F80) {
      ASSERT_EQ(narrowToBF16(widenBF16(bits)), bits);
    }
  }
}

TEST(NarrowFloat, TiesGoToTheEvenNeighbour) {
  EXPECT_EQ(widenF16(narrowToF16(2049)), 2048);
  EXPECT_EQ(widenF16(narrowToF16(2051)), 2052);
  EXPECT_EQ(narrowToF16(65520), 0x7C00);
  EXPECT_EQ(widenBF16(narrowToBF16(257)), 256);
}

TEST_F(GraphTest, CompositesAreEqualOnlyIfTheirBodiesAre) {
  // Each of these bodies has a loop with an index of its own.
  const Value x = input({1000});
  const Value sorted = b.composite(Sort{}, {x});
  EXPECT_TRUE(sorted->op == b.composite(Sort{}, {x})->op);

  Composite impostor = *b.composite(Sort{.descending = true}, {x})->as<Composite>();
  impostor.kind = Sort{};
  EXPECT_FALSE(sorted->op == Op(impostor));
}

TEST(Config, PrintsAndParses) {
  const Config config{{{"block_tile", {128, 64, 32}}, {"shift", {-1}}}};
  EXPECT_EQ(toString(config), "block_tile=128x64x32 shift=-1");
  EXPECT_EQ(parseConfig(toString(config)), config);
  EXPECT_EQ(parseConfig(""), Config());
  for (const char* text : {"stages", "stages=", "=1", "tile=1x", "tile=1y2", "a=1  b=2"}) {
    EXPECT_THAT([&] { parseConfig(text); }, ThrowsMessage<Error>(HasSubstr("NAME=INTEGERS")))
        << text;
  }
}

}  // namespace
}  // namespace salicon
