#pragma once

#include "frontend/node/operator.h"

namespace salicon::frontend {

/// The table's sections, each from one file of this folder.
Operators activationOperators();
Operators attentionOperators();
Operators castOperators();
Operators controlFlowOperators();
Operators convolutionOperators();
Operators einsumOperators();
Operators elementwiseOperators();
Operators generatorOperators();
Operators ggufOperators();
Operators indexingOperators();
Operators matrixOperators();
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
Operators withdrawnOperators();

/// All those sections.
const Operators& standardOperators();

}  // namespace salicon::frontend
