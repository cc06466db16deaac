#include <gmock/gmock.h>

#include "ir/eval/evaluator.h"
#include "ir/graph/text/text.h"
#include "passes/canonical/passes.h"
#include "passes/loops/passes.h"
#include "passes/lowering/passes.h"
#include "passes/selection/passes.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Simplify, OnlyACastThatLosesNothingIsUndone) {
  const auto through = [](int type) {
    return toString(simplify(parse("(float[2] x) => (float[2] y) { a = Cast<to = " +
                                   std::to_string(type) + ">(x)  y = Cast<to = 1>(a) }")));
  };
  EXPECT_THAT(through(static_cast<int>(DType::F64)), Not(HasSubstr("cast")));
  EXPECT_THAT(through(static_cast<int>(DType::F16)), HasSubstr("cast"));
  EXPECT_THAT(through(static_cast<int>(DType::I64)), HasSubstr("cast"));
}

TEST(Simplify, RowsOfATableOfCodedWeightsAreLookedUpBeforeTheyAreDecoded) {
  for (const DType dtype : {DType::I4, DType::F8E4M3FN}) {
    Graph graph;
    Builder b(graph);
    const Value codes = b.constant(fold(b.cast(b.reshape(b.iota(32), {8, 4}), dtype)));
    const Value table = b.cast(b.materialize(codes), DType::F32);
    graph.addOutput("rows", b.gather(table, b.input("ids", {DType::I64, {2}}), 0));
    const Graph simple = simplify(graph);
    expectSameResults(graph, simple);
    for (Value node : simple.nodes())
      EXPECT_FALSE(node->as<Map>() && node->shape() == table->shape());
  }
}

constexpr const char* kNormalisedLayer = R"(
    c = Conv<group = 2>(x, w, wb)  y = BatchNormalization(c, wscale, wshift, wmean, wvar) })";
constexpr const char* kLayerInputs = R"((float[1,4,5,5] x, float[6,2,3,3] w, float[6] wb,
    float[6] wscale, float[6] wshift, float[6] wmean, float[6] wvar))";

TEST(FoldChannelScales, BatchNormalisationLeavesOneConvolutionAndOneBias) {
  const Graph graph =
      parse(std::string(kLayerInputs) + " => (float[1,6,3,3] y) {" + kNormalisedLayer);
  const Graph folded = foldConstants(foldChannelScales(simplify(graph)));
  expectSameResults(graph, folded);
  EXPECT_THAT(toString(folded), Not(HasSubstr("mul")));
  EXPECT_TRUE(folded.outputs()[0].value->operands[0]->as<Composite>());
}

TEST(FoldChannelScales, AConvolutionWithAnotherUserIsNotRepeated) {
  const Graph graph = parse(std::string(kLayerInputs) +
                            " => (float[1,6,3,3] y, float[1,6,3,3] c) {" + kNormalisedLayer);
  const Graph folded = foldChannelScales(simplify(graph));
  expectSameResults(graph, folded);
  EXPECT_EQ(std::ranges::count_if(folded.nodes(), &Node::as<Composite>), 1);
}

TEST(FoldChannelScales, ACountThatIsRoundedDownIsDividedAsTheModelSays) {
  const Graph graph = parse(R"((float[1,1,5,5] x, float[1,1,3,3] w) => (float[1,1,3,3] y)
    <float nine = {9}> { count = Conv(x, w)  share = Div(count, nine)  y = Floor(share) })");
  EXPECT_EQ(toString(foldChannelScales(graph)), toString(simplify(graph)));
}

TEST(PruneControlFlow, ADeepNestLosesItsUnreadResultsAtOnce) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::F32, {2}});
  const Expr arm = b.input("arms", {DType::F32, {Expr::symbol("arm", {0, 99})}})->shape()[0];
  const std::function<Builder::Values(int)> nest = [&](int depth) -> Builder::Values {
    const auto leaf = [&] { return Builder::Values{b.add(x, depth), b.map(Opcode::Exp, {x})}; };
    if (depth == 40) return leaf();
    if (depth % 2 == 0) return b.branch(equal(arm, depth), leaf, [&] { return nest(depth + 1); });
    const auto body = [&](Expr, const auto&) { return Builder::LoopValues{nest(depth + 1)}; };
    return b.loop(2, {x, x}, body).carried;
  };
  graph.addOutput("y", nest(0)[0]);
  const Graph pruned = pruneControlFlow(graph);
  verify(pruned);
  EXPECT_THAT(toString(graph), HasSubstr("exp"));
  EXPECT_THAT(toString(pruned), Not(HasSubstr("exp")));
}

TEST(PackOperands, WeightsAreStoredInWholePanelsAndMeanTheSame) {
  const Graph graph = inlineComposites(
      parse("(float[1,3,6,6] x, float[10,3,3,3] w) => (float[1,10,4,4] y) { y = Conv(x, w) }"));
  const Graph packed = foldConstants(packOperands(
      selectKernels(graph, hooksWith([](Value) { return Needs{{{}, {.panel = Panel{4, 8}}}}; }))));
  expectSameResults(graph, packed);
  EXPECT_THAT(toString(packed), HasSubstr("f32[1, 3, 4, 4, 8] = constant"));
}

}  // namespace
}  // namespace salicon
