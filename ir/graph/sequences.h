#pragma once

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

// With `--slots` a run has several sequences, each with the state of its own slot.
//
// The graph is then one program for all of them. A value is *per sequence* if it follows from the
// state, from the state's extents or from the sequence's index: each sequence has its own, of its
// own shape. Any other value is the same for all. A Slice at the index takes a sequence's part of
// such a value, and a Stack joins the parts again.
namespace salicon {

struct Sequences {
  /// Nothing unless the graph has an input that names slots.
  static std::optional<Sequences> of(const Graph& graph);

  int64_t slots = 0;
  /// The symbols for the number of a run's sequences, and for a position among them.
  Expr count;
  Expr index;
  /// The dimensions that only state has, such as a cache's length.
  std::vector<Expr> lengths;

  /// Whether it may differ from one sequence to the next.
  bool varies(Expr expr) const;
  bool varies(const std::vector<Expr>& exprs) const;
};

/// The graph with one more input, `slots`. It is still the graph of one sequence.
Graph withSlots(const Graph& graph, int64_t slots);

/// False throughout for a graph that has no slots.
ValueMap<bool> findPerSequence(const Graph& graph);

/// State that is empty until an encoder has run.
constexpr const char* kHasEncoded = "has_encoded";

/// Whether it is an encoder's entry, which replaces all of a sequence's state.
bool restartsSequences(const Graph& graph);

/// The symbols in the state's shapes, in order of first appearance.
std::vector<Expr> heldDimensions(const Graph& graph);

/// How many tokens the steps take at once, of an input that is taken in chunks.
struct Chunks {
  /// Nothing if the graph has no such input.
  static std::optional<Chunks> of(const Graph& graph);

  Value input = nullptr;
  /// Of one sequence, and of all together.
  int64_t tokens = 0;
  int64_t allTokens = 0;
};

}  // namespace salicon
