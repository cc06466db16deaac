#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "frontend/onnx_node.h"

namespace salicon::frontend {

/// A node's outputs, in order. Those that it does not ask for may be left off the end.
struct Results {
  Results(Value value) : values{value} {}                      // NOLINT(*-explicit-constructor)
  Results(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(*-explicit-constructor)

  std::vector<Value> values;
};

struct Operator {
  std::string_view name;
  std::function<Results(const OnnxNode&, Builder&)> import;
};

/// An operator of ONNX's default domain that is imported directly, or null.
const Operator* findOperator(std::string_view name);

/// The table's sections, each from the file of its name in frontend/operators/.
using Operators = std::vector<Operator>;
Operators activationOperators();
Operators convolutionOperators();
Operators elementwiseOperators();
Operators generatorOperators();
Operators indexingOperators();
Operators matrixOperators();
Operators normalizationOperators();
Operators paddingOperators();
Operators poolingOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators shapeOperators();

}  // namespace salicon::frontend
