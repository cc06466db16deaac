#pragma once

#include <string_view>

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// Refuses a node that has an attribute or an input which its importer did not read, since the
/// result would be that of another node. `name` is the operator's, as `findOperator` takes it.
void requireAllRead(std::string_view name, const OnnxNode& node);

/// Refuses those of an operator's attributes that could change its result.
void requireHarmless(std::string_view name, Texts attributes);

}  // namespace salicon::frontend
