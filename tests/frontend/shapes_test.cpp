#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::HasSubstr;

Expr n() { return Expr::symbol("n", {1, 8}); }

/// The shape of `y`, which `nodes` compute from `x` [n, 3, 4] and its shape `s`.
Shape shapeOf(const std::string& nodes) {
  const std::string start = R"(
    g (float[n,3,4] x) => (float[] y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] open = {-1},
       int64[1] end = {9223372036854775807}, float half = {0.5}, float three = {3}> {
      s = Shape (x)
      batch = Gather (s, zero))";
  const Graph graph = imported(start + nodes + "}", {.dimensions = {{"n", {1, 8}}}});
  EXPECT_TRUE(graph.shapeGuards().empty());
  return graph.outputs()[0].value->shape();
}

TEST(Shapes, ReshapeInfersAnExtentBesideASymbol) {
  EXPECT_EQ(shapeOf("t = Concat <axis = 0> (batch, open)  y = Reshape (x, t)"), Shape({n(), 12}));
  EXPECT_EQ(shapeOf("t = Concat <axis = 0> (open, two)  y = Reshape (x, t)"), Shape({6 * n(), 2}));
}

TEST(Shapes, PyTorchsExpandIdiomKeepsTheSymbol) {
  EXPECT_EQ(shapeOf(R"(
              t = Concat <axis = 0> (batch, open)
              rank = Shape (t)
              ones = ConstantOfShape <value = int64[1] {1}> (rank)
              minus = Mul (ones, open)
              kept = Equal (t, minus)
              u = Where (kept, ones, t)
              y = Expand (half, u))"),
            Shape({n(), 1}));
}

TEST(Shapes, SlicingToTheEndNeedsNoCheck) {
  EXPECT_EQ(shapeOf("y = Slice (x, one, end, zero)"), Shape({n() - 1, 3, 4}));
}

TEST(Shapes, SizesSurviveArithmeticInFloats) {
  const std::string toFloat = "f = Cast <to = 1> (batch) ";
  const std::string fill = " t = Cast <to = 7> (r)  y = ConstantOfShape (t)";
  EXPECT_EQ(shapeOf(toFloat + "q = Div (f, three)  r = Ceil (q)" + fill), Shape({ceilDiv(n(), 3)}));
  EXPECT_EQ(shapeOf(toFloat + "r = Mul (f, half)" + fill), Shape({floorDiv(n(), 2)}));
}

TEST(Shapes, FixedExtentsOfASymbolicShapeDecideAnIf) {
  EXPECT_EQ(shapeOf(R"(
              channels = Gather (s, one)
              single = Equal (channels, one)
              y = If (single) <then_branch = t () => (float[] a) { a = Squeeze (x, one) },
                               else_branch = e () => (float[] b) { b = Flatten (x) }>)"),
            Shape({n(), 12}));
}

TEST(Shapes, AnEqualityThatCannotBeProvedIsCheckedOnEntry) {
  const Graph graph = imported("g (float[n] x, float[m] z) => (float[] y) { [sum] y = Add (x, z) }",
                               {.dimensions = {{"n", {2, 8}}, {"m", {2, 8}}}});
  const Tensor pair = floats({2}, {1, 2});
  EXPECT_EQ(resultOf(graph, {pair, pair}), Numbers({2, 4}));
  EXPECT_THAT(messageOf([&] { resultOf(graph, {pair, floats({3}, {1, 2, 3})}); }),
              HasSubstr("Add 'sum'"));
}

TEST(Shapes, AShapeOptionBindsTheNamesThatOtherInputsShare) {
  const Graph graph = imported("g (float[n,?] x, float[n] z) => (float[] y) { y = Neg (z) }",
                               {.shapes = {{"x", {{1, 8}, {5, 5}}}}});
  EXPECT_EQ(graph.inputs()[0]->shape(), Shape({n(), 5}));
  EXPECT_EQ(graph.inputs()[1]->shape(), Shape({n()}));
}

}  // namespace
}  // namespace salicon
