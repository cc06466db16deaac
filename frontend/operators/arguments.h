#pragma once

#include "frontend/onnx_node.h"
#include "ir/limits.h"

// Ways to read a node that operators with long lists of arguments need.
namespace salicon::frontend {

/// The input, or null if it was left out.
inline Value optionalInput(const OnnxNode& node, int index) {
  return node.hasInput(index) ? node.input(index) : nullptr;
}

/// A required attribute that counts something.
inline int64_t positiveAttribute(const OnnxNode& node, const std::string& name) {
  const int64_t value = node.integer(name);
  if (value < 1) refuse("attribute '{}' is {}, but must be positive", name, value);
  requireModest(value, fmt::format("attribute '{}'", name));
  return value;
}

}  // namespace salicon::frontend
