// The tree ensembles of ai.onnx.ml, whose two encodings are read into a Forest.
#include <algorithm>
#include <cmath>

#include "frontend/node/support.h"
#include "frontend/ops/ml/classical.h"
#include "frontend/ops/ml/forest.h"
#include "frontend/ops/ml/operators.h"

namespace salicon::frontend {
namespace {

/// In the order of ONNX's numbers.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

struct Ensemble {
  Forest forest;
  Integers roots;

  Value predict(Builder& b, Value samples, int64_t targets, Aggregate aggregate) const {
    const Opcode combiner = aggregate == Aggregate::Min   ? Opcode::Min
                            : aggregate == Aggregate::Max ? Opcode::Max
                                                          : Opcode::Add;
    const Value total = forest.predict(b, samples, roots, targets, combiner);
    return aggregate == Aggregate::Average ? b.div(total, static_cast<double>(roots.size()))
                                           : total;
  }
};

Integers listOf(const OnnxNode& node, const std::string& name, size_t length,
                bool isOptional = false) {
  if (isOptional && node.integers(name, Integers{}).empty()) return Integers(length, 0);
  Integers list = node.integers(name);
  requireLength(fmt::format("attribute '{}'", name), list.size(), length);
  return list;
}

/// The lists that both encodings have, with the children still as they are written.
std::vector<Forest::Branch> readBranches(const OnnxNode& node) {
  const Integers features = node.integers("nodes_featureids");
  const Integers ifTrue = listOf(node, "nodes_truenodeids", features.size());
  const Integers ifFalse = listOf(node, "nodes_falsenodeids", features.size());
  const Integers missing = listOf(node, "nodes_missing_value_tracks_true", features.size(), true);
  std::vector<Forest::Branch> branches(features.size());
  for (size_t i = 0; i < branches.size(); ++i)
    branches[i] = {features[i], ifTrue[i], ifFalse[i], missing[i] != 0};
  return branches;
}

/// One of an enumeration's values up to `last`.
template <typename Choice>
Choice numbered(int64_t code, Choice last, std::string_view what) {
  if (code < 0 || code > static_cast<int64_t>(last)) refuse("{} is not a kind of {}", code, what);
  return static_cast<Choice>(code);
}

/// The encoding in which a node is named by its tree and an id, and a tree's first is its root.
/// `prefix` starts the names of the lists of votes.
Ensemble readNamedNodes(const OnnxNode& node, const std::string& prefix) {
  std::vector<Forest::Branch> branches = readBranches(node);
  const size_t count = branches.size();
  const Integers trees = listOf(node, "nodes_treeids", count);
  const Integers ids = listOf(node, "nodes_nodeids", count);
  const std::vector<std::string> modes = node.texts("nodes_modes");
  const Reals thresholds = numbersOf(node, "nodes_values");
  requireLength("attribute 'nodes_modes'", modes.size(), count);
  requireLength("attribute 'nodes_values'", thresholds.size(), count);

  Ensemble ensemble{Forest(count)};
  std::map<int64_t, std::map<int64_t, int64_t>> positions;
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    if (!positions.contains(trees[i])) ensemble.roots.push_back(i);
    positions[trees[i]][ids[i]] = i;
  }
  const auto find = [&](int64_t tree, int64_t id) {
    if (!positions[tree].contains(id)) refuse("tree {} has no node {}", tree, id);
    return positions[tree][id];
  };
  constexpr std::array kTests{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                              "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* test = std::ranges::find(kTests, modes[i]);
    if (test == kTests.end()) refuse("'{}' is not a kind of node", modes[i]);
    branches[i].ifTrue = find(trees[i], branches[i].ifTrue);
    branches[i].ifFalse = find(trees[i], branches[i].ifFalse);
    ensemble.forest.setBranch(i, branches[i], static_cast<Forest::Test>(test - kTests.begin()),
                              thresholds[i]);
  }

  const Reals weights = numbersOf(node, prefix + "_weights");
  const Integers voteTrees = listOf(node, prefix + "_treeids", weights.size());
  const Integers voteIds = listOf(node, prefix + "_nodeids", weights.size());
  const Integers targets = listOf(node, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    ensemble.forest.addVote(find(voteTrees[i], voteIds[i]), targets[i], weights[i]);
  }
  return ensemble;
}

/// The encoding that has branches and leaves in lists of their own.
Ensemble readSplitLists(const OnnxNode& node) {
  std::vector<Forest::Branch> branches = readBranches(node);
  const size_t count = branches.size();
  const Integers trueIsLeaf = listOf(node, "nodes_trueleafs", count);
  const Integers falseIsLeaf = listOf(node, "nodes_falseleafs", count);
  const Reals modes = toReals(node.tensor("nodes_modes"));
  const Reals thresholds = toReals(node.tensor("nodes_splits"));
  requireLength("attribute 'nodes_modes'", modes.size(), count);
  requireLength("attribute 'nodes_splits'", thresholds.size(), count);
  const Reals weights = toReals(node.tensor("leaf_weights"));
  const Integers targets = listOf(node, "leaf_targetids", weights.size());
  const Reals members =
      node.has("membership_values") ? toReals(node.tensor("membership_values")) : Reals{};

  Ensemble ensemble{Forest(count), node.integers("tree_roots")};
  const auto child = [&](int64_t id, int64_t isLeaf) {
    if (id < 0 || id >= (isLeaf != 0 ? std::ssize(weights) : std::ssize(branches))) {
      refuse("its trees have no {} {}", isLeaf != 0 ? "leaf" : "node", id);
    }
    if (isLeaf == 0) return id;
    const int64_t leaf = ensemble.forest.addLeaf();
    ensemble.forest.addVote(leaf, targets[id], weights[id]);
    return leaf;
  };
  auto nextSet = members.begin();
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    branches[i].ifTrue = child(branches[i].ifTrue, trueIsLeaf[i]);
    branches[i].ifFalse = child(branches[i].ifFalse, falseIsLeaf[i]);
    const auto test = numbered(std::llround(modes[i]), Forest::Test::Member, "node");
    if (test != Forest::Test::Member) {
      ensemble.forest.setBranch(i, branches[i], test, thresholds[i]);
      continue;
    }
    const auto end = std::find_if(nextSet, members.end(), [](double x) { return std::isnan(x); });
    ensemble.forest.setMembership(i, branches[i], {nextSet, end});
    nextSet = end == members.end() ? end : end + 1;
  }
  return ensemble;
}

Value importTreeEnsemble(const OnnxNode& node, Builder& b) {
  const auto aggregate =
      numbered(node.integer("aggregate_function", 1), Aggregate::Max, "aggregate");
  const auto transform =
      numbered(node.integer("post_transform", 0), Transform::Probit, "transform");
  const Value scores =
      readSplitLists(node).predict(b, samplesOf(node, b), node.integer("n_targets"), aggregate);
  return b.cast(transformScores(b, scores, transform), node.input(0)->dtype());
}

Value importTreeEnsembleRegressor(const OnnxNode& node, Builder& b) {
  const std::string name = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const Aggregate aggregate = name == "SUM"       ? Aggregate::Sum
                              : name == "AVERAGE" ? Aggregate::Average
                              : name == "MIN"     ? Aggregate::Min
                                                  : Aggregate::Max;
  const Value scores = readNamedNodes(node, "target")
                           .predict(b, samplesOf(node, b), node.integer("n_targets", 1), aggregate);
  return finalScores(node, b, addIfGiven(node, b, scores, "base_values"));
}

/// With two classes, exporters write only the second one's score, under either's id. It is a
/// probability if no weight is negative and nothing is to make one of it, and otherwise a margin.
Results importTreeEnsembleClassifier(const OnnxNode& node, Builder& b) {
  const Integers labels = labelsOf(node, "classlabels_int64s");
  const Transform transform = transformOf(node);
  const Ensemble ensemble = readNamedNodes(node, "class");
  const Value votes = ensemble.predict(b, samplesOf(node, b), std::ssize(labels), Aggregate::Sum);
  Value scores = addIfGiven(node, b, votes, "base_values");
  const Integers ids = node.integers("class_ids");
  if (labels.size() == 2 && !ids.empty() && std::ranges::min(ids) == std::ranges::max(ids)) {
    const bool isProbability = std::ranges::min(numbersOf(node, "class_weights")) >= 0 &&
                               (transform == Transform::None || transform == Transform::Probit);
    const Value score = b.slice(scores, 1, ids[0], 1);
    scores = b.concat({b.sub(isProbability ? 1.0 : 0.0, score), score}, 1);
  }
  return std::vector{bestLabels(b, scores, labels), finalScores(node, b, scores)};
}

}  // namespace

Operators treeOperators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", importTreeEnsemble, "Trees share no branch"},
      {"ai.onnx.ml.TreeEnsembleClassifier", importTreeEnsembleClassifier, "Labels are integers"},
      {"ai.onnx.ml.TreeEnsembleRegressor", importTreeEnsembleRegressor},
  };
}

}  // namespace salicon::frontend
