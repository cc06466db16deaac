#include "frontend/ops/ml/forest.h"

#include <algorithm>
#include <set>

#include "frontend/node/conditions.h"
#include "frontend/node/support.h"
#include "frontend/ops/ml/classical.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// Whether each comparison holds for a feature that is less, equal, greater and NaN.
constexpr std::array<std::array<bool, 4>, 6> kHolds{{
    {true, true, false, false},
    {true, false, false, false},
    {false, true, true, false},
    {false, false, true, false},
    {false, true, false, false},
    {true, false, true, true},
}};

double combine(Opcode combiner, double lhs, double rhs) {
  return combiner == Opcode::Add   ? lhs + rhs
         : combiner == Opcode::Min ? std::min(lhs, rhs)
                                   : std::max(lhs, rhs);
}

}  // namespace

Forest::Forest(size_t nodes) {
  while (nodes_.size() < nodes) addLeaf();
}

int64_t Forest::addLeaf() {
  const int64_t node = std::ssize(nodes_);
  nodes_.emplace_back().children.fill(node);
  return node;
}

Forest::Entry& Forest::at(int64_t node) {
  if (node < 0 || node >= std::ssize(nodes_)) refuse("its trees have no node {}", node);
  return nodes_[node];
}

void Forest::setBranch(int64_t node, const Branch& branch, Test test, double threshold) {
  if (branch.feature < 0) refuse("a tree tests feature {}", branch.feature);
  for (int64_t child : {branch.ifTrue, branch.ifFalse}) {
    if (&at(child) == &at(node)) refuse("its trees have a cycle");
  }
  Entry& entry = at(node) = {branch.feature, threshold};
  for (size_t outcome = 0; outcome < entry.children.size(); ++outcome) {
    entry.children[outcome] =
        kHolds.at(static_cast<size_t>(test))[outcome] ? branch.ifTrue : branch.ifFalse;
  }
  if (branch.missingIsTrue) entry.children.back() = branch.ifTrue;
}

// A set becomes a binary search among its members.
void Forest::setMembership(int64_t node, const Branch& branch, Reals members) {
  if (members.empty()) refuse("a tree tests for membership in an empty set");
  std::ranges::sort(members);
  const auto middle = members.begin() + std::ssize(members) / 2;
  setBranch(node, branch, Test::Equal, *middle);
  for (const auto& [outcome, part] : {std::pair(0, Reals(members.begin(), middle)),
                                      std::pair(2, Reals(middle + 1, members.end()))}) {
    if (part.empty()) continue;
    const int64_t child = addLeaf();
    nodes_[node].children[outcome] = child;
    setMembership(child, branch, part);
  }
}

void Forest::addVote(int64_t leaf, int64_t target, double weight) {
  at(leaf).votes.emplace(target, weight);
}

int64_t Forest::depth() const {
  Integers parents(nodes_.size());
  for (int64_t node = 0; node < std::ssize(nodes_); ++node) {
    for (int64_t child : nodes_[node].children) parents[child] += child == node ? 0 : 1;
  }
  Integers level;
  for (int64_t node = 0; node < std::ssize(nodes_); ++node) {
    if (parents[node] == 0) level.push_back(node);
  }
  int64_t levels = 0;
  for (; !level.empty(); ++levels) {
    for (int64_t node : std::exchange(level, {})) {
      for (int64_t child : nodes_[node].children) {
        if (child != node && --parents[child] == 0) level.push_back(child);
      }
    }
  }
  if (std::ranges::any_of(parents, std::identity())) refuse("its trees have a cycle");
  return levels - 1;
}

Integers Forest::leavesOf(int64_t root) const {
  if (root < 0 || root >= std::ssize(nodes_)) refuse("its trees have no node {}", root);
  Integers leaves;
  std::set<int64_t> seen{root};
  for (Integers pending{root}; !pending.empty();) {
    const int64_t node = pending.back();
    pending.pop_back();
    if (nodes_[node].children[0] == node) leaves.push_back(node);
    for (int64_t child : nodes_[node].children) {
      if (seen.insert(child).second) pending.push_back(child);
    }
  }
  return leaves;
}

Value Forest::lookUp(Builder& b, Value samples, const Integers& roots, Value values) const {
  Integers features;
  Reals thresholds;
  Integers children;
  for (const Entry& entry : nodes_) {
    features.push_back(entry.feature);
    thresholds.push_back(entry.threshold);
    const auto [ifLess, ifEqual, ifGreater, ifNaN] = entry.children;
    children.insert(children.end(), {ifNaN, ifLess, ifGreater, ifEqual});
  }
  const int64_t last = std::ranges::max(features);
  b.require(less(last, samples->shape()[1]),
            fmt::format("a tree tests feature {}, and the samples are {}", last,
                        toString(samples->type)));
  return b.composite(
      TreeLookup{depth()},
      {samples, tableOf(b, roots, DType::I32), tableOf(b, features, DType::I32),
       tableOf(b, thresholds, samples->dtype()), tableOf(b, children, DType::I32), values});
}

// A target with fewer trees than others fills up with one more, a leaf that has no vote.
Value Forest::combineSingleVotes(Builder& b, Value samples, const Voters& voters, int64_t targets,
                                 Opcode combiner) const {
  Forest padded = *this;
  int64_t most = 1;
  for (const auto& [target, own] : voters) most = std::max(most, std::ssize(own));
  requireModestTable({targets, most});
  Integers roots(targets * most, padded.addLeaf());
  for (const auto& [target, own] : voters) std::ranges::copy(own, roots.begin() + target * most);
  Reals weights(padded.nodes_.size(), identityOf(combiner, samples->dtype()).toDouble());
  for (size_t node = 0; node < nodes_.size(); ++node) {
    for (const auto& [target, weight] : nodes_[node].votes) {
      weights[node] = combine(combiner, weights[node], weight);
    }
  }
  const Value votes = padded.lookUp(b, samples, roots, tableOf(b, weights, samples->dtype()));
  return b.reduce(combiner, b.reshape(votes, {samples->shape()[0], targets, most}), {2});
}

// The nodes that have no votes share the first row.
Value Forest::combineRowsOfVotes(Builder& b, Value samples, const Integers& roots, int64_t targets,
                                 Opcode combiner) const {
  const double none = identityOf(combiner, samples->dtype()).toDouble();
  const auto votes = [](const Entry& entry) { return !entry.votes.empty(); };
  requireModestTable({std::ranges::count_if(nodes_, votes) + 1, targets});
  Integers rows(nodes_.size(), 0);
  Reals weights(targets, none);
  for (int64_t root : roots) {
    for (int64_t leaf : leavesOf(root)) {
      if (!votes(nodes_[leaf])) continue;
      rows[leaf] = std::ssize(weights) / targets;
      const auto own = weights.insert(weights.end(), targets, none);
      for (const auto& [target, weight] : nodes_[leaf].votes) {
        own[target] = combine(combiner, own[target], weight);
      }
    }
  }
  const Value table = matrixOf(b, weights, std::ssize(weights) / targets, samples->dtype());
  const Value reached = lookUp(b, samples, roots, tableOf(b, rows, DType::I32));
  return b.reduce(combiner, b.gather(table, b.cast(reached, DType::I64), 0), {1});
}

// A boosted tree votes for one target, so its leaf is one weight. A random forest's votes for all
// of them, so its leaf is a row of a table.
Value Forest::predict(Builder& b, Value samples, const Integers& roots, int64_t targets,
                      Opcode combiner) const {
  if (roots.empty() || targets < 1) refuse("it has {} trees and {} targets", roots.size(), targets);
  Voters voters;
  std::vector<bool> isTaken(nodes_.size());
  bool votesAreSingle = true;
  for (int64_t root : roots) {
    std::set<int64_t> own;
    for (int64_t leaf : leavesOf(root)) {
      if (isTaken[leaf]) refuse("two of its trees share a node");
      isTaken[leaf] = true;
      for (const auto& [target, weight] : nodes_[leaf].votes) {
        if (target < 0 || target >= targets)
          refuse("a leaf votes for target {} of {}", target, targets);
        own.insert(target);
      }
    }
    for (int64_t target : own) voters[target].push_back(root);
    votesAreSingle &= own.size() <= 1;
  }
  const Value total = votesAreSingle ? combineSingleVotes(b, samples, voters, targets, combiner)
                                     : combineRowsOfVotes(b, samples, roots, targets, combiner);
  const double none = identityOf(combiner, samples->dtype()).toDouble();
  return combiner == Opcode::Add ? total : onlyWhere(b, isFalse(b, isEqual(b, total, none)), total);
}

}  // namespace salicon::frontend
