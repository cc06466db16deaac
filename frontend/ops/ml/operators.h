#pragma once

#include "frontend/node/operator.h"

namespace salicon::frontend {

/// The table's sections, each from one file of this folder.
Operators featureOperators();
Operators linearModelOperators();
Operators treeOperators();

}  // namespace salicon::frontend
