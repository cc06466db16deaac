#include "passes/precision/sensitivity.h"

#include <gmock/gmock.h>

#include "passes/canonical/passes.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

using Names = std::set<std::string>;
using Analysis = std::set<Value> (*)(const Graph&);

/// The contractions that an analysis finds in two layers, `a` and `b`, and in a `tail` after them.
Names found(Analysis analysis, const std::string& activation, const std::string& tail) {
  const Graph graph = raiseComposites(simplify(
      parse("(float[1,2,4,4] x, float[2,2,3,3] w, float[4,4] w2) => (y) <float zero = {0}, "
            "float half = {0.5}, int64 two = {2}> { a = Conv<pads = [1, 1, 1, 1]>(x, w) " +
            activation + " b = Conv<pads = [1, 1, 1, 1]>(h, w) " + tail + " }")));
  Names names;
  for (Value node : analysis(graph)) {
    if (node->as<Contract>() || node->asComposite<Convolution>()) names.insert(node->origin().name);
  }
  return names;
}

constexpr const char* kRelu = "h = Relu(a)";

TEST(NoiseSensitive, AJumpReachesBackThroughEveryLayer) {
  for (const char* tail :
       {"y = Greater(b, zero)", "y = Equal(b, half)", "y = LessOrEqual(half, b)", "y = Round(b)",
        "y = Floor(b)", "y = Ceil(b)", "y = Cast<to = 6>(b)", "y = Cast<to = 9>(b)", "y = Sign(b)",
        "y = ThresholdedRelu(b)", "y = NonZero(b)", "y = ArgMax<axis = 2>(b)",
        "y = Mod<fmod = 1>(b, half)", "p, y = MaxPool<kernel_shape = [2, 2]>(b)",
        "s = Sigmoid(b)  y = Less(s, half)", "m = Greater(b, zero)  y = Where(m, x, b)"}) {
    EXPECT_EQ(found(findNoiseSensitive, kRelu, tail), (Names{"a", "b"})) << tail;
  }
}

TEST(NoiseSensitive, AJumpIsFollowedIntoBodiesAndEarlierIterations) {
  EXPECT_EQ(found(findNoiseSensitive, kRelu, R"(
      last, y = Loop(two, , b) <body = body (int64 i, bool go, v) => (on, c, mask) {
        on = Identity(go)  mask = Greater(v, zero)  c = Conv<pads = [1, 1, 1, 1]>(x, w) }>)"),
            (Names{"a", "b", "c"}));
}

TEST(NoiseSensitive, ASingularityReachesBackToTheLastActivation) {
  for (const char* tail : {"y = Sqrt(b)", "y = Div(x, b)", "r = Relu(b)  y = Log(r)"}) {
    EXPECT_EQ(found(findNoiseSensitive, kRelu, tail), Names{"b"}) << tail;
  }
}

TEST(Sensitive, OrdinaryLayersAreNot) {
  for (const char* tail :
       {"y = LeakyRelu(b)", "y = Elu(b)", "y = Sigmoid(b)", "y = Mish(b)", "y = HardSwish(b)",
        "y = MaxPool<kernel_shape = [2, 2]>(b)", "y = IsNaN(b)", "y = IsInf(b)", "y = Div(b, half)",
        "y = LpNormalization(b)", "y = ReduceLogSumExp(b)", "s = Softmax(b)  y = Log(s)"}) {
    EXPECT_EQ(found(findNoiseSensitive, kRelu, tail), Names{}) << tail;
    EXPECT_EQ(found(findRoundingSensitive, kRelu, tail), Names{}) << tail;
  }
}

TEST(Sensitive, AClassifiersArgMaxLeavesItsLayersFast) {
  const char* tail = "scores = MatMul(b, w2)  y = ArgMax<axis = 3>(scores)";
  EXPECT_EQ(found(findNoiseSensitive, kRelu, tail), Names{"scores"});
  EXPECT_EQ(found(findRoundingSensitive, kRelu, tail), Names{});
}

TEST(RoundingSensitive, AFormulaReachesBackToTheLastActivation) {
  for (const char* tail : {"y = Sin(b)", "m = Max(b, zero)  y = Log(m)", "y = Floor(b)"}) {
    for (const char* activation :
         {kRelu, "h = LeakyRelu(a)", "h = Tanh(a)", "s = Sigmoid(a)  h = Mul(a, s)"}) {
      EXPECT_EQ(found(findRoundingSensitive, activation, tail), Names{"b"}) << activation << tail;
    }
    EXPECT_EQ(found(findRoundingSensitive, "h = Mul(a, a)", tail), (Names{"a", "b"})) << tail;
  }
}

}  // namespace
}  // namespace salicon
