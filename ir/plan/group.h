#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// The nodes that one kernel computes.
///
/// The anchor is the Contract, Reduce, Scan, Scatter, Concat or Composite whose loops shape the
/// kernel; a group of Maps and Views alone has none. Everything between the anchor and the results
/// is the epilogue, and holds only Maps and invertible Views and slices from 0. Everything between
/// memory and those is read on the fly.
struct Group {
  Value anchor = nullptr;
  /// The values written to memory. All have one shape.
  std::vector<Value> results;
  /// The values read from memory.
  std::vector<Value> sources;
  /// The values computed, in the graph's order.
  std::vector<Value> nodes;
};

/// The ONNX nodes that a group was made from, each once.
std::vector<Origin> originsOf(const Group& group);

}  // namespace salicon
