#pragma once

#include <functional>

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// The trip count of a loop that has only a condition.
inline constexpr int64_t kEndlessTripCount = int64_t{1} << 44;

/// What one iteration of a loop gives or, with whole stacks, what the loop does.
struct Iteration {
  /// A Bool scalar: whether to go on. It counts only if the loop has a condition.
  Value condition = nullptr;
  OnnxValues carried;
  std::vector<Value> stacked;
};

/// A loop as ONNX has it: carried values may change shape, and may be sequences or optionals.
struct LoopDefinition {
  Expr tripCount;
  /// A Bool scalar that says whether the first iteration runs, or null.
  Value condition = nullptr;
  OnnxValues initial;
  /// Builds one iteration. It is called several times.
  std::function<Iteration(Expr index, const OnnxValues& carried)> body;
};

/// Builds a Loop of the graph. A short loop over shape values is evaluated instead, and one that
/// only makes sense iteration by iteration is unrolled if its iterations are known.
Iteration buildLoop(const OnnxNode& node, Builder& b, const LoopDefinition& loop);

}  // namespace salicon::frontend
