#include <fmt/format.h>
#include <gmock/gmock.h>

#include "ir/graph/text/text.h"
#include "passes/bufferize/check_hazards.h"
#include "passes/bufferize/check_plan.h"
#include "passes/bufferize/passes.h"
#include "passes/canonical/passes.h"
#include "passes/lowering/passes.h"
#include "passes/memory_limit/recompute.h"
#include "passes/memory_limit/sites.h"
#include "passes/memory_limit/tiled_region.h"
#include "passes/pipeline.h"
#include "tests/passes/random_network.h"

namespace salicon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

void expectSameOn(const Tensor& input, const Graph& before, const Graph& after) {
  verify(after);
  const std::vector<Tensor> expected = evaluate(before, {&input, 1}, Arithmetic::Float64);
  std::vector<Tensor> actual;
  ASSERT_NO_THROW(actual = evaluate(after, {&input, 1}, Arithmetic::Float64)) << toString(after);
  for (size_t output = 0; output < expected.size(); ++output) {
    ASSERT_EQ(actual[output].extents(), expected[output].extents());
    for (int64_t i = 0; i < expected[output].size(); ++i) {
      ASSERT_NEAR(actual[output].at(i).real, expected[output].at(i).real, 1e-8) << toString(after);
    }
  }
}

/// Some keep their composites, and some convolve by Winograd's algorithm.
Graph optimized(RandomNetwork& network) {
  const bool keeps = network.below(2) == 0;
  TargetHooks hooks = hooksWith([=](Value node) {
    return keeps && !node->asComposite<Convolution>() ? std::optional(Needs()) : std::nullopt;
  });
  hooks.winogradTile = [&](Value node) {
    const Convolution& conv = *node->asComposite<Convolution>();
    const bool suits =
        conv.strides[0] == 1 && conv.dilations[0] == 1 && node->operands[1]->shape()[2] == 3;
    return suits && network.below(3) == 0 ? std::vector<int64_t>{4, 1} : std::vector<int64_t>();
  };
  return simplify(inlineComposites(applyWinograd(network.graph, hooks), hooks));
}

TEST(Slicing, AnyRegionOfARandomNetworkKeepsItsResults) {
  int sliced = 0;
  int summed = 0;
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomNetwork network(seed);
    const Graph graph = optimized(network);
    const int count = static_cast<int>(graph.nodes().size());
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Value node = graph.nodes()[network.below(count)];
      if (node->rank() == 0) continue;
      const NodeRange range = attempt == 0 ? NodeRange{0, count - 1}
                                           : NodeRange{network.below(node->id + 1),
                                                       node->id + network.below(count - node->id)};
      const auto region = findTiledRegion(graph, node, network.below(node->rank()), range);
      if (!region) continue;
      const int size = 1 + network.below(region->extent().bounds().max - 1);
      expectSameOn(network.anyInput(), graph, tileRegion(graph, *region, size, 1));
      ++sliced;
      for (Value result : region->results) summed += region->cuts[result]->axis ? 0 : 1;
    }
  }
  EXPECT_GT(sliced, 400);
  EXPECT_GT(summed, 100);
}

TEST(Slicing, ARegionEndsAtStatisticsOverItsAxis) {
  const Graph graph = simplify(parse(R"((float[8,4] x) => (float[8,4] y) {
      a = Exp(x)  axes = Constant<value_ints = [0]>()  m = ReduceMax(a, axes)  y = Div(a, m) })"));
  const Value exp = *std::ranges::find_if(graph.nodes(), &Node::as<Map>);
  const NodeRange all{0, graph.nodes().back()->id};
  const Value y = graph.outputs()[0].value;
  EXPECT_FALSE(findTiledRegion(graph, exp, 0, all)->cuts[y]);
  EXPECT_TRUE(findTiledRegion(graph, exp, 1, all)->cuts[y]);
}

TEST(Recompute, AnyValueOfARandomNetworkKeepsTheResults) {
  int recomputed = 0;
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomNetwork network(seed);
    const Graph graph = optimized(network);
    const Value pause = graph.nodes()[network.below(std::ssize(graph.nodes()))];
    for (Value node : graph.nodes()) {
      const auto changed = node->as<Map>() ? recompute(graph, node, pause) : std::nullopt;
      if (!changed) continue;
      expectSameOn(network.anyInput(), graph, *changed);
      ++recomputed;
    }
  }
  EXPECT_GT(recomputed, 50);
}

TEST(Planner, RandomNetworksPassTheCheckAndStayNearTheirLowerBound) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const Plan plan = planOfGraph(std::move(RandomNetwork(seed).graph), {});
    EXPECT_NO_THROW(checkPlan(plan));
    EXPECT_LE(plan.arenaBytes, 1.05 * plan.arenaLowerBoundBytes);
  }
}

Plan checkedPlanOf(const std::string& text) {
  Plan plan = planOfGraph(parse(text), {});
  checkPlan(plan);
  return plan;
}

constexpr int64_t kMatrixBytes = 32 * 32 * 4;

TEST(Planner, ABranchIsFinishedBeforeTheNextIsBegun) {
  const Plan plan =
      checkedPlanOf(R"((float[32,32] x, float[32,32] w1, float[32,32] w2, float[32,32] w3,
                               float[32,1] w) => (float[32,1] p, float[32,1] q, float[32,1] r) {
      a = MatMul(x, w1)  b = MatMul(x, w2)  c = MatMul(x, w3)
      p = MatMul(a, w)  q = MatMul(b, w)  r = MatMul(c, w) })");
  EXPECT_EQ(plan.arenaBytes, kMatrixBytes);
}

TEST(Planner, AResidualSumOverwritesItsAddend) {
  const Plan plan =
      checkedPlanOf(R"((float[32,32] x, float[32,32] w, float[32,1] w1) => (float[32,1] y) {
      a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  d = Add(c, a)  y = MatMul(d, w1) })");
  EXPECT_EQ(plan.arenaBytes, 2 * kMatrixBytes);
}

TEST(Planner, AResidualSumOverwritesItsAddendNearThePeakAndNotFarBelowIt) {
  // Not in place, the sum's step holds three matrices. The next holds one, and `wide`.
  const auto buffersWith = [](int columns) {
    const Plan plan = checkedPlanOf(fmt::format(
        R"((float[32,32] x, float[32,32] w, float[32,{0}] w1, float[{0},1] w2) => (float[32,1] y) {{
        a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  d = Add(c, a)
        wide = MatMul(d, w1)  y = MatMul(wide, w2) }})",
        columns));
    return std::ranges::count(plan.buffers, Region::Arena, &Buffer::region);
  };
  EXPECT_EQ(buffersWith(68), 3);
  EXPECT_EQ(buffersWith(128), 4);
}

TEST(Planner, PiecesAreComputedIntoTheirConcatenation) {
  const Plan plan =
      checkedPlanOf(R"((float[32,32] x, float[32,32] w1, float[32,32] w2, float[64,1] w)
                              => (float[32,1] y) {
      a = MatMul(x, w1)  b = MatMul(x, w2)  c = Concat<axis = 1>(a, b)  y = MatMul(c, w) })");
  EXPECT_EQ(plan.steps.size(), 3);
  EXPECT_EQ(plan.arenaBytes, 2 * kMatrixBytes);
}

constexpr const char* kChain = R"((float[32,32] x, float[32,32] w) => (float[32,32] y) {
    a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  y = MatMul(c, a) })";

TEST(CheckPlan, FindsBuffersThatOverlapWhateverLifetimesTheyClaim) {
  Plan plan = checkedPlanOf(kChain);
  for (Buffer& buffer : plan.buffers) {
    if (buffer.name == "a") buffer.lastStep = 1;
  }
  plan.weightsBytes = 0;
  placeBuffers(plan);
  EXPECT_THAT([&] { checkPlan(plan); }, ThrowsMessage<std::logic_error>(HasSubstr("overlaps")));
}

TEST(CheckPlan, HoldsAnExternalCallToItsBuffers) {
  const auto check = [](const std::function<void(Plan&, Launch&)>& spoil) {
    PipelineOptions options;
    options.hooks.externalCall = [](const Plan&, const Launch& launch) {
      const ExternalTensor result{.role = "result",
                                  .buffer = launch.arguments.back().buffer,
                                  .shape = {32, 32},
                                  .strides = {32, 1},
                                  .isWritten = true};
      return ExternalCall{.library = "other", .tensors = {result}, .leastWorkspaceBytes = 128};
    };
    Plan plan = planOfGraph(parse(kChain), options);
    spoil(plan, std::get<Launch>(plan.steps[1]));
    return [plan = std::move(plan)] { checkPlan(plan); };
  };
  EXPECT_NO_THROW(check([](Plan&, Launch&) {})());
  EXPECT_THAT(check([](Plan& plan, Launch& launch) {
                plan.buffers[launch.external->workspace].offset =
                    plan.buffers[launch.arguments[0].buffer].offset;
              }),
              ThrowsMessage<std::logic_error>(HasSubstr("other workspace")));
  EXPECT_THAT(check([](Plan&, Launch& launch) { launch.external->tensors[0].start = 1; }),
              ThrowsMessage<std::logic_error>(HasSubstr("outside its result")));
  EXPECT_THAT(check([](Plan&, Launch& launch) {
                launch.external->tensors[0].buffer = launch.arguments[0].buffer;
              }),
              ThrowsMessage<std::logic_error>(HasSubstr("outside its result")));
}

TEST(CheckPlan, FindsAValueThatIsOverwrittenInItsOwnBuffer) {
  Plan plan = checkedPlanOf(kChain);
  const auto resultAt = [&](int step) -> Placement& {
    return std::get<Launch>(plan.steps[step]).arguments.back();
  };
  resultAt(2) = resultAt(0);
  EXPECT_THAT([&] { checkPlan(plan); }, ThrowsMessage<std::logic_error>(HasSubstr("overwrites")));
}

/// A loop whose body stacks its carried value's rows in reverse, and carries those on.
Plan checkedPlanOfNestedLoops() {
  Graph graph;
  Builder b(graph);
  const auto outer = [&](Expr, const Builder::Values& carried) {
    b.setOrigin({"Loop", "stack"});
    const auto inner = [&](Expr row, const Builder::Values&) {
      return Builder::LoopValues{{}, {b.add(b.slice(carried[0], 0, 6 - 2 * row, 2), 1.0)}};
    };
    return Builder::LoopValues{{b.reshape(b.loop(4, {}, inner).stacked[0], {8})}};
  };
  graph.addOutput("y", b.loop(2, {b.input("x", {DType::F32, {8}})}, outer).carried[0]);
  return planOfGraph(std::move(graph), {});
}

TEST(CheckPlan, KnowsThatBuffersOfOneOutputAreTheSameMemory) {
  Plan plan = checkedPlanOfNestedLoops();
  checkPlan(plan);
  Buffer& stack = *std::ranges::find(plan.buffers, "stack", &Buffer::name);
  stack.region = Region::Output;
  stack.offset = 0;
  EXPECT_THAT([&] { checkPlan(plan); }, ThrowsMessage<std::logic_error>(HasSubstr("overwrites")));
}

TEST(CheckPlan, FindsAWriteOverWhatTheNextIterationReads) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::F32, {32, 32}});
  const Value captured = b.matmul(x, x);
  const auto body = [&](Expr, const Builder::Values&) {
    return Builder::LoopValues{{}, {b.matmul(b.matmul(b.matmul(captured, x), x), x)}};
  };
  graph.addOutput("y", b.loop(3, {}, body).stacked[0]);
  Plan plan = planOfGraph(std::move(graph), {});
  std::get<Launch>(plan.steps[3]).arguments.back() =
      std::get<Launch>(plan.steps[0]).arguments.back();
  EXPECT_THAT([&] { checkHazards(plan); },
              ThrowsMessage<std::logic_error>(HasSubstr("overwrites")));
}

TEST(CheckPlan, FindsAProductThatOverwritesItsOwnOperand) {
  Plan plan = checkedPlanOf(kChain);
  Launch& launch = std::get<Launch>(plan.steps[2]);
  launch.arguments.back() = std::get<Launch>(plan.steps[1]).arguments.back();
  EXPECT_THAT([&] { checkHazards(plan); },
              ThrowsMessage<std::logic_error>(HasSubstr("overwrites")));
}

TEST(CheckPlan, KeepsWhatALoopReadsForAllItsIterations) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::F32, {32, 32}});
  b.setOrigin({"MatMul", "kept"});
  const Value kept = b.matmul(x, x);
  b.setOrigin({"MatMul", "inner"});
  const auto iteration = [&](Expr, const Builder::Values&) {
    return Builder::LoopValues{{}, {b.matmul(b.matmul(b.matmul(kept, x), x), x)}};
  };
  graph.addOutput("y", b.loop(3, {}, iteration).stacked[0]);
  Plan plan = planOfGraph(std::move(graph), {});
  checkPlan(plan);
  std::ranges::find(plan.buffers, "kept", &Buffer::name)->lastStep = 2;
  placeBuffers(plan);
  EXPECT_THAT([&] { checkPlan(plan); }, ThrowsMessage<std::logic_error>(HasSubstr("overlaps")));
}

TEST(Sites, TheGraphThatIsMeasuredKeepsWhatIsKeptInFp32) {
  const Graph graph = parseGraph("%0: f32[2] = input(\"x\")\n%1: f32[2] = exp %0 keep_fp32");
  EXPECT_EQ(toString(Sites(graph).numbered()), toString(graph));
}

}  // namespace
}  // namespace salicon
