// An extent with a range means, in each run, what it would mean if it were fixed.
#include <numeric>

#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::HasSubstr;

/// A model whose input `x` is [n, 3].
std::string modelOf(const std::string& nodes, const std::string& functions = "") {
  return R"(g (float[n,3] x) => (float[] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}, int64[1] six = {6},
     float[2,6] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, bool yes = {1}> {
      n = Shape <end = 1> (x) )" +
         nodes + "}" + functions;
}

Graph importedFor(const std::string& text, Interval n) {
  return imported(text, {.dimensions = {{"n", n}}});
}

std::vector<Tensor> rows(int64_t count) {
  Numbers values(3 * count);
  std::iota(values.begin(), values.end(), 1);
  return {floats({count, 3}, values)};
}

int64_t countIfs(const Graph& graph) {
  return std::ranges::count_if(graph.nodes(), [](Value node) { return node->as<If>() != nullptr; });
}

void expectAsIfFixed(const std::string& text, Interval range = {0, 3}) {
  const Graph open = importedFor(text, range);
  for (int64_t n = range.min; n <= range.max; ++n) {
    const Graph fixed = importedFor(text, {n, n});
    EXPECT_EQ(evaluate(open, rows(n))[0].extents(), evaluate(fixed, rows(n))[0].extents()) << text;
    EXPECT_EQ(resultOf(open, rows(n)), resultOf(fixed, rows(n))) << text << " with n = " << n;
  }
}

TEST(OpenExtents, AZeroInAReshapeCopies) {
  expectAsIfFixed(modelOf("s = Concat <axis = 0> (n, rest)  y = Reshape (table, s)"));
  expectAsIfFixed(modelOf("s = Concat <axis = 0> (one, n, rest)  y = Reshape (x, s)"));
  expectAsIfFixed(
      modelOf("m = Add (n, n)  s = Concat <axis = 0> (rest, m)  y = Reshape (table, s)"));
}

TEST(OpenExtents, AReshapeKeepsItsExtentsWhereACopyCouldNotDiffer) {
  const Graph graph =
      importedFor(modelOf("s = Concat <axis = 0> (n, rest)  y = Reshape (x, s)"), {0, 3});
  EXPECT_EQ(graph.outputs()[0].value->shape(), graph.inputs()[0]->shape());
}

TEST(OpenExtents, ResizeRoundsItsProductAsAFloat) {
  for (const float scale : {1.3F, 0.7F, 1.1F, 0.6F, 1.0F / 3, 2.5F, 0.123456F, 2.0F}) {
    const Graph graph =
        importedFor(fmt::format(R"(g (float[n] x) => (float[] y) <float[1] s = {{{:.9f}}}> {{
                         y = Resize (x, "", s) }})",
                                scale),
                    {0, 100'000});
    const Expr size = graph.outputs()[0].value->shape()[0];
    for (int64_t n = 0; n <= 100'000; n += n < 200 ? 1 : 970) {
      EXPECT_EQ(substitute(size, graph.dimensions()[0], n).value(),
                static_cast<int64_t>(static_cast<float>(n) * scale))
          << n << " by " << scale;
    }
  }
}

TEST(OpenExtents, ResizeAndPadTakeEmptyAndSingleAxes) {
  expectAsIfFixed(modelOf(R"(s = Constant <value_floats = [1.5, 2.0]> ()
                             y = Resize <mode = "linear"> (x, "", s))"));
  expectAsIfFixed(modelOf("p = Constant <value_ints = [-2, 0, 3, 0]> ()  y = Pad (x, p)"));
  expectAsIfFixed(modelOf("p = Constant <value_ints = [2, 0, -2, 0]> ()  y = Pad (x, p)"));
}

TEST(OpenExtents, AResizeThatKeepsItsSizeInARunIsACopy) {
  const Numbers values{1, HUGE_VAL, 3, 4};
  for (const char* how : {R"(mode = "linear")", R"(mode = "cubic", antialias = 1)"}) {
    const Graph graph =
        importedFor(fmt::format(R"(g (float[n] x) => (float[] y) <int64[1] size = {{4}}> {{
                         y = Resize <{}> (x, "", "", size) }})",
                                how),
                    {1, 4});
    EXPECT_THAT(resultOf(graph, {floats({4}, values)}),
                testing::Pointwise(testing::FloatEq(), values));
  }
}

TEST(OpenExtents, ALongAxisIsResizedExactly) {
  constexpr int64_t kLength = 9001;
  Numbers values(kLength);
  std::iota(values.begin(), values.end(), 0);
  const Graph graph = importedFor(R"(g (float[n] x) => (float[] y) <int64[1] size = {9001}> {
      y = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
          (x, "", "", size) })",
                                  {1, kLength});
  EXPECT_TRUE(resultOf(graph, {floats({kLength}, values)}) == values);
}

TEST(OpenExtents, LaterNodesSeeTheAxesThatASqueezeLeaves) {
  const std::string squeeze = "s = Squeeze (x) ";
  expectAsIfFixed(modelOf(squeeze + "t = CumSum (s, zero)  y = Reshape (t, rest)"));
  expectAsIfFixed(modelOf(squeeze + "y = Shape (s)"));
  expectAsIfFixed(modelOf(squeeze + "k = Shape <end = 1> (s)  y = ConstantOfShape (k)"));
  expectAsIfFixed(modelOf(squeeze + R"(u = Neg (x)  c = Constant <value_ints = [-1]> ()
      v = Squeeze (u)  t = Mul (s, v)  f = Reshape (t, c)  g = Reshape (u, c)  y = Add (f, g))"));
}

TEST(OpenExtents, AForkEndsWhereTheShapesAgree) {
  const Graph graph =
      importedFor(modelOf("s = Squeeze (x)  f = Reshape (s, rest)  y = Exp (f)"), {1, 3});
  EXPECT_EQ(countIfs(graph), 1);
  EXPECT_TRUE(graph.outputs()[0].value->isMap(Opcode::Exp));
  EXPECT_EQ(graph.outputs()[0].value->shape(), Shape{3 * graph.dimensions()[0]});
  EXPECT_EQ(countIfs(importedFor(modelOf("y = Squeeze (x)"), {2, 3})), 0);
}

TEST(OpenExtents, AForkLeavesFunctionsAndSubgraphs) {
  const std::string after = " t = CumSum (s, zero)  y = Reshape (t, rest)";
  expectAsIfFixed(
      modelOf("s = local.Drop (x)" + after,
              R"(<domain: "local", opset_import: ["" : 21]> Drop (a) => (b) { b = Squeeze (a) })"));
  expectAsIfFixed(modelOf(R"(s = If (yes) <then_branch = t () => (float[] a) { a = Squeeze (x) },
                                else_branch = e () => (float[] b) { b = Neg (x) }>)" +
                          after));
}

TEST(OpenExtents, AnIfOnADimensionMayChangeTheRank) {
  expectAsIfFixed(modelOf(R"(single = Equal (n, one)
      s = If (single) <then_branch = t () => (float[] a) { a = Squeeze (x, zero) },
                       else_branch = e () => (float[] b) { b = Identity (x) }>
      t = CumSum (s, zero)  y = Reshape (t, rest))"));
}

TEST(OpenExtents, AnArmThatIsRefusedFailsItsRuns) {
  const std::string text = modelOf("s = Squeeze (x)  y = Transpose <perm = [1, 0]> (s)");
  expectAsIfFixed(text, {2, 3});
  const Graph graph = importedFor(text, {1, 3});
  EXPECT_EQ(countIfs(graph), 0);
  EXPECT_EQ(resultOf(graph, rows(2)), Numbers({1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(messageOf([&] { resultOf(graph, rows(1)); }),
              HasSubstr("where axis 0 of {n}x3 f32 is 1, this is refused: Transpose 'y'"));
}

TEST(OpenExtents, ARankCannotChangeFromOneIterationToTheNext) {
  const Graph graph = importedFor(modelOf(R"(count = Squeeze (n)
      y = Loop (count, yes) <body = l (int64 i, bool go) => (bool go, float[] row) {
        first = Unsqueeze (i, zero)
        part = Slice (x, first, six, zero)
        s = Squeeze (part)
        row = ReduceMax <keepdims = 0> (s, zero) }>)"),
                                  {1, 3});
  EXPECT_THAT(messageOf([&] { resultOf(graph, rows(2)); }), HasSubstr("changes a rank"));
}

}  // namespace
}  // namespace salicon
