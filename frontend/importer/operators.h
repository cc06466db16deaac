#pragma once

#include <string_view>

#include "frontend/node/operator.h"

namespace salicon::frontend {

/// An operator that is imported directly, or null. Outside ONNX's default domain, its name starts
/// with its domain: "com.microsoft.Gelu".
const Operator* findOperator(std::string_view name);

}  // namespace salicon::frontend
