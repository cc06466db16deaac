#include <gmock/gmock.h>

#include "ir/verify/verifier.h"
#include "passes/pipeline.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

using testing::ElementsAre;

Plan planOf(const std::string& text, Precision precision = Precision::Model) {
  const auto verifyGraph = [](std::string_view, AnyForm program) {
    if (const auto* graph = std::get_if<const Graph*>(&program)) verify(**graph);
    if (const auto* fused = std::get_if<const FusedGraph*>(&program)) verify(**fused);
  };
  return planOfGraph(parse(text), {precision, {}, verifyGraph});
}

/// The ONNX operators of each kernel.
std::vector<std::string> kernelsOf(const Plan& plan) {
  std::vector<std::string> kernels;
  for (const Step& step : plan.steps) {
    std::string& text = kernels.emplace_back();
    for (const Origin& origin : originsOf(std::get<Launch>(step).group))
      text += (text.empty() ? "" : " ") + origin.op;
  }
  return kernels;
}

const Buffer& resultOf(const Plan& plan, size_t step) {
  return plan.buffers[std::get<Launch>(plan.steps[step]).arguments.back().buffer];
}

constexpr const char* kResidualBlock = R"(
  (float[1,4,8,8] x, float[4,4,1,1] w1, float[4,4,1,1] w2, float[4,4,1,1] w3, float[4] wb)
      => (float[1,4,1,1] y) {
    a = Conv(x, w1, wb)  b = Relu(a)  c = Conv(b, w2, wb)  side = Conv(x, w3)
    d = Add(c, side)  e = Relu(d)  y = GlobalAveragePool(e) })";

TEST(Fuse, BiasActivationAndResidualJoinTheLaterConvolution) {
  EXPECT_THAT(kernelsOf(planOf(kResidualBlock)),
              ElementsAre("Conv Relu", "Conv", "Conv Add Relu", "GlobalAveragePool"));
}

TEST(Fuse, AnActivationThatReadsItsOperandTwiceIsOneEpilogue) {
  EXPECT_THAT(kernelsOf(planOf(R"((float[4,8] x, float[8,8] w) => (float[4,8] y) {
                a = MatMul(x, w)  b = Sigmoid(a)  y = Mul(a, b) })")),
              ElementsAre("MatMul Sigmoid Mul"));
}

TEST(Fuse, APrologueJoinsOnlyAnAnchorThatReadsItOnce) {
  const auto pooled = [](const std::string& stride) {
    return kernelsOf(
        planOf("(float[1,2,8] x) => (float[] y) { a = Exp(x)  y = MaxPool<kernel_shape = [2], "
               "strides = [" +
               stride + "]>(a) }"));
  };
  EXPECT_THAT(pooled("2"), ElementsAre("Exp MaxPool"));
  EXPECT_THAT(pooled("1"), ElementsAre("Exp", "MaxPool"));
}

TEST(Fuse, AValueAndItsActivationComeFromOneKernel) {
  const Plan plan = planOf(R"((float[4,8] x, float[8,8] w) => (float[4,8] a, float[4,8] y) {
      a = MatMul(x, w)  y = Relu(a) })");
  ASSERT_THAT(kernelsOf(plan), ElementsAre("MatMul Relu"));
  EXPECT_EQ(std::get<Launch>(plan.steps[0]).group.results.size(), 2);
}

TEST(Fuse, ALongChainIsCutIntoKernelsOfBoundedSize) {
  std::string text = "(float[4] v0) => (float[4] v1000) {";
  for (int i = 0; i < 1000; ++i) {
    text += " v" + std::to_string(i + 1) + " = Sin(v" + std::to_string(i) + ")";
  }
  const Plan plan = planOf(text + "}");
  EXPECT_LT(plan.steps.size(), 20);
  for (const Step& step : plan.steps) EXPECT_LT(std::get<Launch>(step).group.nodes.size(), 100);
}

TEST(Layouts, ImagesBetweenLayersAreChannelsLastAndOutputsRowMajor) {
  const Plan plan = planOf(kResidualBlock);
  EXPECT_THAT(resultOf(plan, 0).order, ElementsAre(0, 2, 3, 1));
  EXPECT_THAT(resultOf(plan, 2).order, ElementsAre(0, 2, 3, 1));
  EXPECT_THAT(resultOf(plan, 3).order, ElementsAre(0, 1, 2, 3));
}

TEST(Precision, NarrowsWeightsAndActivationsButNotTheInterface) {
  const Plan plan = planOf(kResidualBlock, Precision::FP16);
  for (const Buffer& buffer : plan.buffers) {
    const bool isFilter = buffer.region == Region::Weights && elementCount(buffer.type.shape) == 16;
    EXPECT_EQ(buffer.type.dtype,
              isFilter || buffer.region == Region::Arena ? DType::F16 : DType::F32)
        << buffer.name;
  }
}

}  // namespace
}  // namespace salicon
