// Runs each file in cases/ through the pass of its name. docs/adding-a-pass.md gives their form.
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "ir/plan/text.h"
#include "passes/autodiff/gradients.h"
#include "passes/memory_limit/recompute.h"
#include "passes/memory_limit/tiled_region.h"
#include "passes/pipeline.h"
#include "passes/training/step.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

fs::path testsFolder() { return SALICON_TESTS_FOLDER; }

/// A back end that wants every transformation, whatever it costs.
PipelineOptions eagerOptions(Precision precision) {
  TargetHooks hooks = hooksWith([](Value node) -> std::optional<Needs> {
    if (node->asComposite<Softmax>()) return Needs{{{.innermost = node->rank() - 1}}};
    if (!node->as<Contract>()) return std::nullopt;
    return Needs{{{.alignmentOfK = 2}, {.panel = Panel{4, 1}}}};
  });
  hooks.winogradTile = [](Value node) { return std::vector<int64_t>(node->rank() - 2, 2); };
  hooks.multipliesBytes = [](Value) { return true; };
  hooks.mergesMatmuls = true;
  hooks.groupsScatters = true;
  hooks.sortedRun = 4;
  hooks.channelsTogether = [](Value, DType) { return 8; };
  // Any launch of a matmul whose M is open has a kernel for one row too.
  hooks.candidates = [all = hooks.candidates](const KernelRequest& request) {
    KernelCandidates candidates = all(request);
    const Value anchor = request.group.anchor;
    if (anchor && anchor->as<Contract>() && !anchor->shape()[0].isConstant()) {
      candidates.push_back(
          {.kernelTemplate = "one_row", .guard = lessEqual(anchor->shape()[0], 1)});
    }
    return candidates;
  };
  hooks.externalCall = [](const Plan&, const Launch& launch) -> std::optional<ExternalCall> {
    if (!launch.group.results[0]->isMap(Opcode::Tanh)) return std::nullopt;
    auto table = std::make_shared<Graph>();
    Builder(*table).constant(Tensor(DType::F32, {4}));
    return ExternalCall{
        .library = "other",
        .tensors = {{.role = "x", .buffer = launch.arguments.front().buffer},
                    {.role = "table", .weight = table},
                    {.role = "y", .buffer = launch.arguments.back().buffer, .isWritten = true}},
        .leastWorkspaceBytes = 256};
  };
  return {.precision = precision, .hooks = hooks};
}

Graph trainingStep(const Graph& graph) {
  const Optimizer& sgd = optimizers().front();
  return addStep(graph,
                 {.optimizer = &sgd, .settings = sgd.defaults, .trained = {"w"}, .entry = "main"});
}

/// Into two halves of the first output's first axis.
Graph sliceInTwo(const Graph& graph) {
  const Value seed = graph.outputs()[0].value;
  const std::optional<TiledRegion> region = findTiledRegion(graph, seed, 0, {0, seed->id});
  if (!region) return copyOf(graph);
  return tileRegion(graph, *region, seed->shape()[0].value() / 2, 1);
}

/// Computes the first output's first operand again, for its readers after the second.
Graph recomputeFirstOperand(const Graph& graph) {
  const std::vector<Value>& operands = graph.outputs()[0].value->operands;
  return recompute(graph, operands[0], operands[1]).value_or(copyOf(graph));
}

/// The passes that flags call for, outside the pipeline.
std::map<std::string, Pass> otherPasses() {
  return {
      {"add-loss", [](const Graph& graph) { return addLoss(graph, {Loss::MeanSquaredError}); }},
      {"add-gradients", [](const Graph& graph) { return addGradients(graph, {graph.nodes()[0]}); }},
      {"add-step", trainingStep},
      {"recompute", recomputeFirstOperand},
      {"tile-region", sliceInTwo},
  };
}

/// The text that a pass after fusion leaves. The passes from fusion up to it run first.
std::string textAfterFusion(const std::string& name, Graph graph, const PipelineOptions& options) {
  const auto fused = std::make_shared<FusedGraph>(std::move(graph));
  Plan plan{.entries = {{.name = "main", .fused = fused}}};
  for (const PipelinePass& pass : pipeline(options)) {
    if (const auto* run = std::get_if<PartitionPass>(&pass.run)) {
      for (auto& [part, partition] : fused->partitions()) (*run)(partition);
      verify(*fused);
      if (pass.name == name) return toString(*fused);
    } else if (const auto* onPlan = std::get_if<PlanPass>(&pass.run)) {
      (*onPlan)(plan);
      if (pass.name == name) return toString(plan);
    }
  }
  throw std::invalid_argument("no pass is called " + name);
}

/// Null for a pass after fusion.
Pass graphPassCalled(const std::string& name, const PipelineOptions& options) {
  if (otherPasses().contains(name)) return otherPasses().at(name);
  for (const PipelinePass& pass : pipeline(options)) {
    if (pass.name == name && std::holds_alternative<Pass>(pass.run))
      return std::get<Pass>(pass.run);
  }
  return nullptr;
}

bool hasSameInterface(const Graph& before, const Graph& after) {
  return std::ranges::equal(before.inputs(), after.inputs(), {}, &Node::type, &Node::type) &&
         before.outputs().size() == after.outputs().size();
}

/// The text of what the pass makes of a graph, once that is found to compute the same.
std::string textAfter(const std::string& pass, const std::string& text, Precision precision) {
  const Graph before = parseGraph(text);
  verify(before);
  const PipelineOptions options = eagerOptions(precision);
  const Pass run = graphPassCalled(pass, options);
  if (!run) return textAfterFusion(pass, copyOf(before), options);
  const Graph after = run(before);
  verify(after);
  // The evaluator cannot run a plugin's kernel.
  const bool hasCustom = std::ranges::any_of(before.nodes(), &Node::as<Custom>);
  if (hasSameInterface(before, after) && !hasCustom) expectSameResults(before, after, 1e-4);
  return toString(after) == toString(before) ? "unchanged\n" : toString(after);
}

std::string readFile(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

std::set<std::string> passesWithCases() {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(testsFolder() / "passes/cases")) {
    names.insert(entry.path().stem());
  }
  return names;
}

class Cases : public testing::TestWithParam<std::string> {};

TEST_P(Cases, EachGraphBecomesTheOneAfterIt) {
  const fs::path path = testsFolder() / "passes/cases" / (GetParam() + ".ir");
  const std::string given = readFile(path);
  std::string found;
  for (size_t start = 0; start < given.size();) {
    const size_t arrow = given.find("==>", start);
    ASSERT_NE(arrow, std::string::npos);
    const size_t after = given.find('\n', arrow) + 1;
    const bool isHalf = given.substr(arrow, after - arrow) == "==> with fp16\n";
    found += (start > 0 ? "\n" : "") + given.substr(start, after - start) +
             textAfter(GetParam(), given.substr(start, arrow - start),
                       isHalf ? Precision::FP16 : Precision::Model);
    start = std::min(given.find("\n\n", after - 1), given.size()) + 2;
  }
  if (std::getenv("SALICON_UPDATE_CASES")) std::ofstream(path) << found;
  EXPECT_EQ(found, readFile(path));
}

INSTANTIATE_TEST_SUITE_P(Passes, Cases, testing::ValuesIn(passesWithCases()), [](const auto& each) {
  return std::regex_replace(each.param, std::regex("-"), "_");
});

TEST(EveryPass, HasCases) {
  std::set<std::string> names;
  for (const Precision precision : {Precision::Model, Precision::FP16}) {
    for (const PipelinePass& pass : pipeline(eagerOptions(precision))) names.emplace(pass.name);
  }
  for (const auto& [name, pass] : otherPasses()) names.insert(name);
  names.erase("check-plan");  // It changes nothing. memory_test.cpp gives it broken plans.
  EXPECT_EQ(names, passesWithCases());
}

TEST(EveryPass, LeavesAGraphWhoseTextParsesBack) {
  const PrintOptions whole{.mostElements = INT64_MAX, .origins = true};
  PipelineOptions options = eagerOptions(Precision::Model);
  int graphs = 0;
  options.observe = [&](std::string_view pass, AnyForm program) {
    if (!std::holds_alternative<const Graph*>(program)) return;
    const Graph& graph = *std::get<const Graph*>(program);
    const std::string text = toString(graph, whole);
    const Graph parsed = parseGraph(text);
    verify(parsed);
    EXPECT_EQ(toString(parsed, whole), text) << "after " << pass;
    ++graphs;
  };
  for (const char* name :
       {"lstm_bidirectional_lengths", "nested_if_captures", "edges_of_arithmetic",
        "attention_fully_masked_row", "convtranspose_groups_output_padding"}) {
    const fs::path path = testsFolder() / "fixtures" / (std::string(name) + ".onnxtxt");
    planOfGraph(importText(readFile(path)), options);
  }
  EXPECT_GT(graphs, 100);
}

}  // namespace
}  // namespace salicon
