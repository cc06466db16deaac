// --output, --state, and a --shape that frees the batch.
#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Options, OutputDropsWhatItDoesNotNeed) {
  const std::string text = R"(g (float[2] x, float[n] other) => (float[] y) {
      inner = Neg (x)
      [mystery] y = local.Mystery (inner, other) })";
  const Graph graph = imported(text, {.outputs = {"inner"}});
  EXPECT_THAT(resultOf(graph, {floats({2}, {1, 2})}), ElementsAre(-1, -2));
  EXPECT_THAT(refusalOf(text, {.outputs = {"mystery"}}), HasSubstr("its first output is 'y'"));
}

constexpr const char* kCache =
    R"(g (float[1] x, float[n] "past.0.key") => (float[] y, float[] "present.0.key") {
    "present.0.key" = Concat <axis = 0> ("past.0.key", x)
    y = ReduceSum ("present.0.key") })";

ImportOptions withState(const std::string& output, const std::string& input) {
  return {.dimensions = {{"n", {0, 8}}}, .state = {{output, input}}};
}

TEST(Options, StatePairsByWhatEachStarMatches) {
  const Graph graph = imported(kCache, withState("present.*.*", "past.*.*"));
  EXPECT_EQ(graph.outputs()[0].replaces, std::nullopt);
  EXPECT_EQ(graph.outputs()[1].replaces, 1);
}

TEST(Options, OutputKeepsTheStateThatItReads) {
  ImportOptions options = withState("present.*", "past.*");
  options.outputs = {"y"};
  EXPECT_EQ(imported(kCache, options).outputs().at(1).replaces, 1);
}

TEST(Options, StateThatDoesNotFitIsRefused) {
  EXPECT_THAT(refusalOf(kCache, withState("future.*", "past.*")), HasSubstr("matches no output"));
  EXPECT_THAT(refusalOf(kCache, withState("present.*", "old.*")),
              HasSubstr("'old.0.key', which is not an input"));
  ImportOptions fixed = withState("present.*", "past.*");
  fixed.dimensions["n"] = {4, 4};
  EXPECT_THAT(refusalOf(kCache, fixed), HasSubstr("cannot replace input 'past.0.key'"));
}

TEST(Options, ShapeFreesABatchOfOneUnlessANodeNeedsIt) {
  const ImportOptions options{.shapes = {{"x", {{1, 8}, {2, 2}, {3, 3}}}}};
  const Graph graph =
      imported("g (float[1, 2, 3] x) => (float[1, 6] y) { y = Flatten (x) }", options);
  EXPECT_EQ(toString(graph.outputs()[0].value->shape()), "{batch}x6");
  EXPECT_THAT(refusalOf(R"(g (float[1, 2, 3] x) => (float[1, 6] y) <int64[2] s = {1, 6}> {
                             y = Reshape (x, s) })",
                        options),
              AllOf(HasSubstr("Reshape 'y'"), HasSubstr("needs its batch of 1")));
}

TEST(Options, ShapeIsRefusedWhereSamplesWouldBeMergedOrDropped) {
  for (const Interval batch : {Interval{1, 8}, Interval{4, 4}}) {
    const ImportOptions options{.shapes = {{"x", {batch, {4, 4}}}}};
    const auto refusalWith = [&](const std::string& shape, const std::string& node) {
      return refusalOf(
          fmt::format("g (float[1, 4] x) => (float[] y) <int64[2] s = {{{}}}> {{ y = {} }}", shape,
                      node),
          options);
    };
    EXPECT_THAT(refusalWith("1, -1", "Reshape (x, s)"), HasSubstr("needs its batch of 1"));
    EXPECT_THAT(refusalWith("1, -1", "ai.onnx.Reshape (x, s)"), HasSubstr("needs its batch of 1"));
    EXPECT_THAT(refusalWith("1, 8", "Resize (x, , , s)"), HasSubstr("needs its batch of 1"));
    EXPECT_EQ(refusalWith("-1, 2", "Reshape (x, s)"), "nothing was refused");
  }
}

}  // namespace
}  // namespace salicon
