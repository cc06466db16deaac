#pragma once

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// A hypothesis about how one of ONNX's carried values changes, and the values of the graph's Loop
/// that hold it under that hypothesis.
///
/// It starts as "never changes". An iteration that is built on the hypothesis either confirms it,
/// which proves it by induction, or weakens it, and then the iteration is built again.
class LoopVariable {
 public:
  using Values = std::vector<Value>;
  using Cursor = Values::const_iterator;

  /// With `padsItems`, the items that it gains as a sequence may differ from iteration to
  /// iteration.
  LoopVariable(const OnnxNode& node, Builder& builder, OnnxValue initial, bool padsItems)
      : node_(node), b_(builder), initial_(std::move(initial)), padsItems_(padsItems) {}

  /// Whether its memory grows with the trip count.
  bool grows() const;
  bool isCounter() const { return role_ == Role::Counter; }
  /// Gives up the guess that it counts evenly. False if there was none.
  bool doubtCounter();
  /// Gives up the guess that a sequence is only appended to, and carries it whole, as a stack.
  /// False if there was no such guess, or if its items cannot be stacked.
  bool doubtAppending();

  /// Appends what the Loop starts with.
  void enter(Expr tripCount, Values& carried);
  /// Its value after `done` iterations, from the carried values at the cursor.
  OnnxValue read(Expr done, Cursor& carried);
  /// Whether the iteration at `index` bore the hypothesis out by making `next` from the value last
  /// read.
  bool confirm(Expr index, const OnnxValue& next);
  /// Appends what the iteration passes on and what it stacks.
  void write(Expr index, const OnnxValue& next, Builder::LoopValues& values);
  /// Its value after the loop. The stacks at the cursor have `done` rows.
  OnnxValue leave(Expr done, Cursor& carried, Cursor& stacked);

 private:
  enum class Role : uint8_t {
    Unchanged,
    /// Integers that gain `steps_` each iteration.
    Counter,
    /// A tensor, padded to the room of each extent.
    Carried,
    /// A sequence that gains items, which the Loop stacks.
    Appended,
  };
  struct Extent {
    /// What it gains each iteration, unless it is irregular. Then it is carried too, as a scalar.
    Expr step = 0;
    std::optional<int64_t> irregularUpTo;
    Expr capacity;
  };

  Value tensor() const { return std::get<Value>(initial_); }
  std::optional<Elements> stepsTo(Value next) const;
  bool confirmExtent(Expr index, int axis, Expr next);
  void pack(Value value, Values& carried);
  OnnxValue unwrap(const OnnxValue& next);
  void writeItems(Expr index, Sequence items, Values& stacked);
  Sequence readItems(Cursor& stacked);

  const OnnxNode& node_;
  Builder& b_;
  OnnxValue initial_;
  bool padsItems_;
  OnnxValue current_;
  Expr tripCount_;
  Role role_ = Role::Unchanged;
  Elements steps_;
  std::vector<Extent> extents_;
  int widenings_ = 0;
  /// The model sees the tensor as a sequence of its rows.
  bool isStack_ = false;
  /// The axes on which an iteration's stack of items is padded. Unset if an iteration appends
  /// nothing.
  std::optional<Axes> paddedAxes_;
};

}  // namespace salicon::frontend
