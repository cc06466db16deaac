#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

// The text form of a graph, which docs/ir.md describes:
//
//   symbol n in 1..8
//   %0: f32[n, 3] = input("x")
//   %1: f32[n] = reduce(max, [1]) %0
//   output("y") %1
namespace salicon {

struct PrintOptions {
  /// A larger constant is written as `...`, and parses back with stand-in values.
  int64_t mostElements = 16;
  /// Whether each line names the ONNX node that it came from.
  bool origins = false;
  /// If set, gives a comment for each node's line.
  std::function<std::string(Value)> comment;
};

std::string toString(const Graph& graph, const PrintOptions& options = {});

/// The operation and its attributes: "add", "concat(axis=1)".
std::string describeOperation(Value node);

/// Throws Error, with the line, if the text is malformed. `verify` checks the types.
Graph parseGraph(std::string_view text);

}  // namespace salicon
