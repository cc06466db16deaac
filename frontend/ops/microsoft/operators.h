#pragma once

#include "frontend/node/operator.h"

namespace salicon::frontend {

/// The table's sections, each from one file of this folder.
Operators groupQueryAttentionOperators();
Operators microsoftAttentionOperators();
Operators microsoftExpertOperators();
Operators microsoftLayerOperators();
Operators microsoftMatrixOperators();
Operators microsoftQuantizationOperators();

}  // namespace salicon::frontend
