#include "frontend/importer/operators.h"

#include <array>
#include <map>

#include "frontend/operator_list.h"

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
    ggufOperators,
    groupQueryAttentionOperators,
    indexingOperators,
    linearModelOperators,
    matrixOperators,
    microsoftAttentionOperators,
    microsoftLayerOperators,
    microsoftMatrixOperators,
    microsoftQuantizationOperators,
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

const std::map<std::string_view, Operator>& table() {
  static const auto kTable = [] {
    std::map<std::string_view, Operator> entries;
    for (auto family : kFamilies) {
      for (const Operator& entry : family()) {
        const bool isNew = entries.emplace(entry.name, entry).second;
        expect(isNew, "an operator has two importers");
      }
    }
    return entries;
  }();
  return kTable;
}

}  // namespace

const Operator* findOperator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second;
}

std::map<std::string_view, std::string_view> listOperators() {
  std::map<std::string_view, std::string_view> list;
  for (const auto& [name, entry] : table()) list.emplace(name, entry.limits);
  return list;
}

}  // namespace salicon::frontend
