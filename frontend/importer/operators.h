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

/// An operator that is imported directly, or null. Outside ONNX's default domain, its name starts
/// with its domain: "com.microsoft.Gelu".
const Operator* findOperator(std::string_view name);

/// The table's sections, each from the file of its name in frontend/ops/standard/.
using Operators = std::vector<Operator>;
Operators activationOperators();
Operators attentionOperators();
Operators castOperators();
Operators controlFlowOperators();
Operators convolutionOperators();
Operators elementwiseOperators();
Operators featureOperators();
Operators generatorOperators();
Operators ggufOperators();
Operators groupQueryAttentionOperators();
Operators indexingOperators();
Operators linearModelOperators();
Operators matrixOperators();
Operators microsoftAttentionOperators();
Operators microsoftLayerOperators();
Operators microsoftMatrixOperators();
Operators microsoftQuantizationOperators();
Operators normalizationOperators();
Operators optimizerOperators();
Operators paddingOperators();
Operators poolingOperators();
Operators quantizationOperators();
Operators randomOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators samplingOperators();
Operators scatterOperators();
Operators selectionOperators();
Operators sequenceOperators();
Operators shapeOperators();
Operators signalOperators();
Operators suppressionOperators();
Operators treeOperators();

}  // namespace salicon::frontend
