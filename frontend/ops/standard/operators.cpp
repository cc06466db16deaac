#include "frontend/ops/standard/operators.h"

#include <algorithm>
#include <array>

namespace salicon::frontend {

const Operators& standardOperators() {
  // clang-format off
  static constexpr std::array kFamilies{
      activationOperators,
      attentionOperators,
      castOperators,
      controlFlowOperators,
      convolutionOperators,
      einsumOperators,
      elementwiseOperators,
      generatorOperators,
      ggufOperators,
      indexingOperators,
      matrixOperators,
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
      withdrawnOperators,
  };
  // clang-format on
  static const Operators all = [] {
    Operators joined;
    for (const auto family : kFamilies) std::ranges::move(family(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

}  // namespace salicon::frontend
