#pragma once

#include "frontend/node/operator.h"

namespace salicon::frontend {

/// The table's sections, each from one file of this folder.
Operators groupQueryAttentionOperators();
Operators microsoftAttentionOperators();
Operators microsoftDiffusionOperators();
Operators microsoftExpertOperators();
Operators microsoftFusedOperators();
Operators microsoftLayerOperators();
Operators microsoftMatrixOperators();
Operators microsoftQuantizationOperators();
Operators microsoftRecurrentOperators();

}  // namespace salicon::frontend
