// Runs each file in cases/ through the pass of its name. docs/adding-a-pass.md gives their form.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "ir/graph/text/text.h"
#include "passes/autodiff/gradients.h"
#include "passes/bufferize/share_storage.h"
#include "passes/fusion/order_groups.h"
#include "passes/loops/iterations.h"
#include "passes/memory_limit/recompute.h"
#include "passes/memory_limit/tiled_region.h"
#include "passes/passes.h"
#include "passes/pipeline.h"
#include "passes/training/step.h"
#include "tests/passes/helpers.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

fs::path testsFolder() { return SALICON_TESTS_FOLDER; }

/// A back end that wants every transformation, whatever it costs.
PipelineOptions eagerOptions(Precision precision) {
  const auto choose = [](Value) {
    return KernelConfig{.schedule = Schedule::VectorTiles, .panel = Panel{4, 1}, .alignmentOfK = 2};
  };
  return {.precision = precision,
          .hooks = {
              .choose = choose,
              .schedules = [](Value node) { return node->asComposite<Softmax>(); },
              .winogradTile = [](Value node) { return std::vector<int64_t>(node->rank() - 2, 2); },
              .multipliesBytes = [](Value) { return true; },
              .mergesMatmuls = true,
              .channelsTogether = [](Value, DType) { return 8; }}};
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
  return tileRegion(graph, *region, seed->shape()[0].value() / 2, sliceIndexName(0));
}

/// Computes the first output's first operand again, for its readers after the second.
Graph recomputeFirstOperand(const Graph& graph) {
  const std::vector<Value>& operands = graph.outputs()[0].value->operands;
  return recompute(graph, operands[0], operands[1]).value_or(copyOf(graph));
}

/// The passes that flags call for, outside the pipeline.
std::map<std::string, Pass> otherPasses() {
  return {
      {"add-loss", [](const Graph& graph) { return addLoss(graph, Loss::MeanSquaredError); }},
      {"add-gradients", [](const Graph& graph) { return addGradients(graph, {graph.nodes()[0]}); }},
      {"add-step", trainingStep},
      {"recompute", recomputeFirstOperand},
      {"tile-region", sliceInTwo},
  };
}

using Notes = ValueMap<std::string>;

Notes kernelsOf(const Graph& graph, const std::vector<Group>& groups) {
  Notes notes(graph);
  for (int kernel = 0; const Group& group : groups) {
    for (Value node : group.nodes) {
      notes[node] += fmt::format("{}kernel {}{}", notes[node].empty() ? "" : ", ", kernel,
                                 std::ranges::count(group.results, node) > 0 ? " stores it" : "");
    }
    ++kernel;
  }
  return notes;
}

Notes layoutsOf(const Graph& graph) {
  const ValueMap<Axes> layouts = chooseLayouts(graph);
  Notes notes(graph);
  for (Value node : graph.nodes()) {
    if (layouts[node] != allAxes(node->rank())) notes[node] = fmt::to_string(layouts[node]);
  }
  return notes;
}

Notes storageTypesOf(const Graph& graph) {
  const ValueMap<DType> types = chooseStorageTypes(graph, fuse(graph));
  Notes notes(graph);
  for (Value node : graph.nodes()) {
    if (types[node] != node->dtype()) notes[node] = toString(types[node]);
  }
  return notes;
}

Notes sharingOf(const Graph& graph) {
  std::vector<Group> groups = fuse(graph);
  const Sharing sharing =
      shareStorage(graph, groups, chooseLayouts(graph), chooseStorageTypes(graph, groups));
  Notes notes(graph);
  for (Value node : graph.nodes()) {
    const auto [concat, start] = sharing.inPlaceConcats[node];
    if (concat) notes[node] = fmt::format("in %{} from {}", concat->id, toString(start));
    if (sharing.inPlaceAliases[node])
      notes[node] = fmt::format("overwritten by %{}", sharing.inPlaceAliases[node]->id);
  }
  return notes;
}

/// The passes that leave the graph as it is. What they decide is shown as comments.
std::map<std::string, Notes (*)(const Graph&)> analyses() {
  return {
      {"fuse", [](const Graph& graph) { return kernelsOf(graph, fuse(graph)); }},
      {"order-groups",
       [](const Graph& graph) { return kernelsOf(graph, orderGroups(graph, fuse(graph))); }},
      {"choose-layouts", layoutsOf},
      {"choose-storage-types", storageTypesOf},
      {"share-storage", sharingOf},
  };
}

Graph applyPass(const std::string& name, const Graph& graph, Precision precision) {
  if (otherPasses().contains(name)) return otherPasses().at(name)(graph);
  const PipelineOptions options = eagerOptions(precision);
  for (const PipelinePass& pass : pipeline(options)) {
    if (pass.name == name) return pass.run(graph);
  }
  throw std::invalid_argument("no pass is called " + name);
}

bool hasSameInterface(const Graph& before, const Graph& after) {
  return std::ranges::equal(before.inputs(), after.inputs(), {}, &Node::type, &Node::type) &&
         before.outputs().size() == after.outputs().size();
}

/// The text of what the pass makes of a graph, once that is found to compute the same.
std::string textAfter(const std::string& pass, const std::string& text, Precision precision) {
  const Graph before = parseGraph(text);
  verify(before);
  if (analyses().contains(pass)) {
    const Notes notes = analyses().at(pass)(before);
    return toString(before, {.comment = [&](Value node) { return notes[node]; }});
  }
  const Graph after = applyPass(pass, before, precision);
  verify(after);
  if (hasSameInterface(before, after)) expectSameResults(before, after, 1e-4);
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
  for (const auto& [name, analysis] : analyses()) names.insert(name);
  EXPECT_EQ(names, passesWithCases());
}

TEST(EveryPass, LeavesAGraphWhoseTextParsesBack) {
  const PrintOptions whole{.mostElements = INT64_MAX, .origins = true};
  PipelineOptions options = eagerOptions(Precision::Model);
  int graphs = 0;
  options.observe = [&](std::string_view pass, const Graph& graph) {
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
    buildPlan(importText(readFile(path)), options);
  }
  EXPECT_GT(graphs, 100);
}

}  // namespace
}  // namespace salicon
