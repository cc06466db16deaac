#pragma once

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// The nodes that one kernel computes.
///
/// The anchor is the Contract, Reduce, Scan, Scatter, Concat, Composite or Custom whose loops shape
/// the kernel; a group of Maps and Views alone has none. Everything between the anchor and the
/// results is the epilogue, and holds only Maps and invertible Views and slices from 0. Everything
/// between memory and those is read on the fly, or is an earlier *stage* with an anchor of its own.
struct Group {
  Value anchor = nullptr;
  /// The values written to memory. The epilogue's come first, and have one shape.
  std::vector<Value> results;
  /// The values read from memory.
  std::vector<Value> sources;
  /// The values computed, in the graph's order.
  std::vector<Value> nodes;
  /// So many of the results are those of earlier stages.
  size_t stageResultCount = 0;

  std::span<const Value> epilogueResults() const {
    return std::span(results).first(results.size() - stageResultCount);
  }
  std::span<const Value> stageResults() const { return std::span(results).last(stageResultCount); }
};

/// Whether its kernel runs once for each sequence, given the values that are per sequence.
bool isPerSequence(const Group& group, const ValueMap<bool>& perSequence);

/// The ONNX nodes that a group was made from, each once.
std::vector<Origin> originsOf(const Group& group);

}  // namespace salicon
