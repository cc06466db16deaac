#include "frontend/ops/ml/forest.h"

#include <algorithm>
#include <set>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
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

Value Forest::descend(Builder& b, Value samples, const Integers& roots) const {
  Integers features;
  Reals thresholds;
  Integers children;
  for (const Entry& entry : nodes_) {
    features.push_back(entry.feature);
    thresholds.push_back(entry.threshold);
    children.insert(children.end(), entry.children.begin(), entry.children.end());
  }
  const int64_t last = std::ranges::max(features);
  b.require(less(last, samples->shape()[1]),
            fmt::format("a tree tests feature {}, and the samples are {}", last,
                        toString(samples->type)));
  const auto step = [&](Expr /*iteration*/, const Builder::Values& carried) -> Builder::LoopValues {
    const Value node = b.cast(carried[0], DType::I64);
    const Value feature = b.cast(b.gather(tableOf(b, features, DType::I32), node, 0), DType::I64);
    const Value x = takeAlong(b, samples, feature, 1);
    const Value threshold = b.gather(tableOf(b, thresholds, x->dtype()), node, 0);
    Value outcome = onlyWhere(b, b.less(threshold, x), b.dimension(2), 3);
    outcome = onlyWhere(b, isFalse(b, isEqual(b, x, threshold)), outcome, 1);
    outcome = onlyWhere(b, isFalse(b, b.less(x, threshold)), outcome, 0);
    const Value edge = b.add(b.mul(node, 4.0), outcome);
    return {{b.gather(tableOf(b, children, DType::I32), edge, 0)}};
  };
  const Value start =
      b.broadcast(tableOf(b, roots, DType::I32), {samples->shape()[0], std::ssize(roots)});
  return b.cast(b.loop(depth(), {start}, step).carried[0], DType::I64);
}

// A boosted tree votes for one target, and a random forest's for all of them. So a leaf has a
// weight only for each target that its own tree votes for, and a target reads only the trees that
// do.
Value Forest::predict(Builder& b, Value samples, const Integers& roots, int64_t targets,
                      Opcode combiner) const {
  if (roots.empty() || targets < 1) refuse("it has {} trees and {} targets", roots.size(), targets);
  const DType dtype = samples->dtype();
  const double none = identityOf(combiner, dtype).toDouble();
  struct Voter {
    int64_t tree;
    int64_t slot;
  };
  std::map<int64_t, std::vector<Voter>> voters;
  Integers firstWeight(nodes_.size(), 0);
  Reals weights{none};
  int64_t most = 1;
  for (int64_t tree = 0; tree < std::ssize(roots); ++tree) {
    const Integers leaves = leavesOf(roots[tree]);
    std::map<int64_t, int64_t> slots;
    for (int64_t leaf : leaves) {
      for (const auto& vote : nodes_[leaf].votes) slots.emplace(vote.first, std::ssize(slots));
    }
    for (const auto& [target, slot] : slots) {
      if (target < 0 || target >= targets)
        refuse("a leaf votes for target {} of {}", target, targets);
      voters[target].push_back({tree, slot});
      most = std::max(most, std::ssize(voters[target]));
    }
    for (int64_t leaf : leaves) {
      if (firstWeight[leaf] > 0) refuse("two of its trees share a node");
      firstWeight[leaf] = std::ssize(weights);
      const auto own = weights.insert(weights.end(), slots.size(), none);
      for (const auto& [target, weight] : nodes_[leaf].votes) {
        own[slots[target]] = combine(combiner, own[slots[target]], weight);
      }
    }
  }

  // A target with fewer voters than others fills up with slots that lead before the table, to
  // `none`.
  requireModestTable({targets, most});
  Integers trees(targets * most, 0);
  Integers slots(targets * most, -std::ssize(weights));
  for (const auto& [target, own] : voters) {
    for (int64_t i = 0; i < std::ssize(own); ++i) {
      trees[target * most + i] = own[i].tree;
      slots[target * most + i] = own[i].slot;
    }
  }
  const Value first = b.gather(tableOf(b, firstWeight), descend(b, samples, roots), 0);
  const Value chosen = b.gather(first, b.reshape(tableOf(b, trees), {targets, most}), 1);
  const Value index = b.max(b.add(chosen, b.reshape(tableOf(b, slots), {targets, most})), 0.0);
  const Value total = b.reduce(combiner, b.gather(tableOf(b, weights, dtype), index, 0), {2});
  return combiner == Opcode::Add ? total : onlyWhere(b, isFalse(b, isEqual(b, total, none)), total);
}

}  // namespace salicon::frontend
