#pragma once

#include <array>
#include <map>

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// Decision trees in one form, whatever ONNX encoded them as. A branch compares a feature with its
/// threshold, and has a child for each of the four outcomes. So every kind of comparison, missing
/// values and sets are one table, which a TreeLookup walks.
class Forest {
 public:
  /// In the order of ONNX's numbers.
  enum class Test : uint8_t { AtMost, Less, AtLeast, Greater, Equal, Unequal, Member };

  struct Branch {
    int64_t feature = 0;
    int64_t ifTrue = 0;
    int64_t ifFalse = 0;
    bool missingIsTrue = false;
  };

  /// It starts with this many nodes, all leaves.
  explicit Forest(size_t nodes);

  /// Returns the new node.
  int64_t addLeaf();
  void setBranch(int64_t node, const Branch& branch, Test test, double threshold);
  void setMembership(int64_t node, const Branch& branch, Reals members);
  void addVote(int64_t leaf, int64_t target, double weight);

  /// [samples, targets]: the votes of the leaves that each sample reaches, combined by Add, Min or
  /// Max. A target that gets no vote is 0.
  Value predict(Builder& b, Value samples, const Integers& roots, int64_t targets,
                Opcode combiner) const;

 private:
  struct Entry {
    int64_t feature = 0;
    double threshold = 0;
    /// For a feature that is less, equal, greater and NaN. A leaf is its own child.
    std::array<int64_t, 4> children{};
    std::multimap<int64_t, double> votes;
  };

  /// The roots of the trees that vote for each target.
  using Voters = std::map<int64_t, Integers>;

  Entry& at(int64_t node);
  /// The most branches on any path. Refuses a cycle.
  int64_t depth() const;
  Integers leavesOf(int64_t root) const;
  /// [samples, roots]: the element of `values` for the leaf that is reached.
  Value lookUp(Builder& b, Value samples, const Integers& roots, Value values) const;
  /// Both give [samples, targets].
  Value combineSingleVotes(Builder& b, Value samples, const Voters& voters, int64_t targets,
                           Opcode combiner) const;
  Value combineRowsOfVotes(Builder& b, Value samples, const Integers& roots, int64_t targets,
                           Opcode combiner) const;

  std::vector<Entry> nodes_;
};

}  // namespace salicon::frontend
