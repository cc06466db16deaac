#pragma once

#include <functional>
#include <string_view>
#include <vector>
#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// A node's outputs, in order. Those that it does not ask for may be left off the end.
struct Results {
  // NOLINTBEGIN(*-explicit-constructor)
  Results(Value value) : values{value} {}
  Results(const std::vector<Value>& all) : values(all.begin(), all.end()) {}
  Results(OnnxValues all) : values(std::move(all)) {}
  // NOLINTEND(*-explicit-constructor)

  OnnxValues values;
};

struct Operator {
  std::string_view name;
  std::function<Results(const OnnxNode&, Builder&)> import;
  /// What it does not take that its specification allows, for docs/operators.md.
  std::string_view limits;
};

using Operators = std::vector<Operator>;

}  // namespace salicon::frontend
