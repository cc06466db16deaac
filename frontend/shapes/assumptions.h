#pragma once

#include <string>
#include <vector>

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// Thrown by an importer whose result's rank depends on a condition that only a run can tell. The
/// walk then forks the graph, and imports the node once for each answer. It is no Error.
struct Undecided {
  Expr condition;
  /// The condition in words: "axis 0 of nx3 f32 is 1".
  std::string what;
};

/// What the arm of a fork that is being built takes for granted.
struct Assumptions {
  struct Answer {
    Expr condition;
    bool holds = false;
  };

  /// Outermost first.
  std::vector<Answer> answers;
  /// Why the graph cannot fork here. Empty if it can.
  std::string obstacle;

  /// The answer, or else throws Undecided. Where the graph cannot fork the answer is no, and a run
  /// in which that is wrong fails.
  bool decide(Builder& b, Expr condition, const std::string& what) const;

  Assumptions with(Expr condition, bool holds) const;
  /// Whether the answers show that two extents are equal.
  bool provesEqual(Expr lhs, Expr rhs) const;
};

}  // namespace salicon::frontend
