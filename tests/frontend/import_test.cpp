#include <algorithm>

#include "tests/frontend/helpers.h"

namespace salicon {
namespace {

template <typename Kind>
Value first(const Graph& graph) {
  const auto found = std::ranges::find_if(graph.nodes(), &Node::as<Kind>);
  return found == graph.nodes().end() ? nullptr : *found;
}

TEST(Import, ConvolutionIsACompositeThatKeepsItsOrigin) {
  const Graph graph = imported(R"(
    g (float[1,1,4] x) => (float[1,1,4] y) <float[1,1,2] w = {1, 10}, float[1] b = {0.5}> {
      [stem] y = Conv <auto_pad = "SAME_LOWER"> (x, w, b)
    })");
  ASSERT_NE(first<Composite>(graph), nullptr);
  EXPECT_EQ(toString(first<Composite>(graph)->origin()), "Conv 'stem'");
  EXPECT_EQ(resultOf(graph, {floats({1, 1, 4}, {1, 2, 3, 4})}), Numbers({10.5, 21.5, 32.5, 43.5}));
}

TEST(Import, TransposedConvolutionMultipliesNoZeros) {
  const Graph graph = imported(R"(
    g (float[1,1,2] x) => (float[1,1,6] y) <float[1,1,4] w = {1, 2, 3, 4}> {
      y = ConvTranspose <strides = [2]> (x, w)
    })");
  EXPECT_EQ(toString(first<Composite>(graph)->operands[1]->shape()), "2x1x2");
  EXPECT_EQ(resultOf(graph, {floats({1, 1, 2}, {1, 10})}), Numbers({1, 2, 13, 24, 30, 40}));
}

TEST(Import, NearestResizeIsAViewOnlyWhereItRepeats) {
  const auto resize = [](const std::string& attributes) {
    return imported("g (float[2] x) => (float[4] y) <float[1] s = {2}> { y = Resize " + attributes +
                    R"((x, "", s) })");
  };
  const Graph repeat = resize("");
  EXPECT_EQ(first<Gather>(repeat), nullptr);
  EXPECT_EQ(resultOf(repeat, {floats({2}, {1, 2})}), Numbers({1, 1, 2, 2}));
  EXPECT_EQ(resultOf(resize(R"(<nearest_mode = "floor">)"), {floats({2}, {1, 2})}),
            Numbers({1, 1, 1, 2}));
}

TEST(Import, ReflectionMayBeLongerThanTheAxis) {
  const Graph graph = imported(R"(
    g (float[3] x) => (float[9] y) <int64[2] pads = {5, 1}> {
      y = Pad <mode = "reflect"> (x, pads)
    })");
  EXPECT_EQ(resultOf(graph, {floats({3}, {1, 2, 3})}), Numbers({2, 1, 2, 3, 2, 1, 2, 3, 2}));
}

TEST(Import, SoftmaxFlattensOnlyBeforeOpset13) {
  const std::string text = "g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax <axis = 1> (x) }";
  const Tensor zeros = floats({1, 2, 2}, {0, 0, 0, 0});
  EXPECT_EQ(resultOf(imported(text, {}, 12), {zeros}), Numbers(4, 0.25));
  EXPECT_EQ(resultOf(imported(text, {}, 13), {zeros}), Numbers(4, 0.5));
}

TEST(Import, NodesMayComeInAnyOrder) {
  const Graph graph = imported(R"(
    g (float[1] x) => (float[1] y) <bool yes = {1}> {
      y = If (yes) <then_branch = t () => (float[1] a) { a = Neg (late) },
                    else_branch = e () => (float[1] b) { b = Identity (x) }>
      late = Add (later, x)
      later = Mul (x, x)
    })");
  EXPECT_EQ(resultOf(graph, {floats({1}, {3})}), Numbers({-12}));
}

TEST(Import, AnInitializerListedAsAnInputIsAWeightUnlessFrozenAnew) {
  const std::string text = "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul (x, w) }";
  EXPECT_EQ(resultOf(imported(text), {floats({1}, {3})}), Numbers({6}));
  EXPECT_EQ(resultOf(imported(text, {.constants = {{"w", floats({1}, {5})}}}), {floats({1}, {3})}),
            Numbers({15}));
}

TEST(Import, LocalFunctionsTakeAttributesDefaultsAndMissingArguments) {
  const Graph graph = imported(R"(
    g (float[2] x) => (float[2] y) <float top = {3}> {
      a = local.Leak <slope = 0.5> (x)
      y = local.Leak (a, top)
    }
    <domain: "local", opset_import: ["" : 21]>
    Leak <slope: float = 0.25> (x, high) => (y) {
      a = LeakyRelu <alpha: float = @slope> (x)
      y = Clip (a, "", high)
    })");
  EXPECT_EQ(resultOf(graph, {floats({2}, {-8, 8})}), Numbers({-1, 3}));
}

TEST(Import, AnOperatorWithABodyInOnnxKeepsItsOwnOrigin) {
  const Graph graph =
      imported("g (float[3] x) => (float[3] y) { [s] y = Shrink <bias = 1.0> (x) }");
  EXPECT_EQ(toString(graph.outputs()[0].value->origin()), "Shrink 's'");
  EXPECT_EQ(resultOf(graph, {floats({3}, {-4, 0.25, 4})}), Numbers({-3, 0, 3}));
}

TEST(Import, ArithmeticOnWeightsIsLeftForAPassToFold) {
  const Graph graph = imported("g () => (float[2] y) <float[2] w = {1, 2}> { y = Neg (w) }");
  EXPECT_TRUE(graph.outputs()[0].value->isMap(Opcode::Neg));
  EXPECT_TRUE(graph.outputs()[0].value->foldable);
}

}  // namespace
}  // namespace salicon
