#include "frontend/operators.h"

#include <array>
#include <map>

namespace salicon::frontend {
namespace {

// clang-format off
constexpr std::array kFamilies{
    activationOperators,
    attentionOperators,
    castOperators,
    controlFlowOperators,
    convolutionOperators,
    elementwiseOperators,
    featureOperators,
    generatorOperators,
    indexingOperators,
    linearModelOperators,
    matrixOperators,
    microsoftAttentionOperators,
    microsoftLayerOperators,
    microsoftMatrixOperators,
    normalizationOperators,
    optimizerOperators,
    paddingOperators,
    poolingOperators,
    quantizationOperators,
    randomOperators,
    recurrentOperators,
    reductionOperators,
    resizeOperators,
    samplingOperators,
    scatterOperators,
    selectionOperators,
    sequenceOperators,
    shapeOperators,
    signalOperators,
    suppressionOperators,
    treeOperators,
};
// clang-format on

}  // namespace

const Operator* findOperator(std::string_view name) {
  static const auto kTable = [] {
    std::map<std::string_view, Operator> table;
    for (auto family : kFamilies) {
      for (const Operator& entry : family()) table.emplace(entry.name, entry);
    }
    return table;
  }();
  const auto found = kTable.find(name);
  return found == kTable.end() ? nullptr : &found->second;
}

}  // namespace salicon::frontend
