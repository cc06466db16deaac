#pragma once

#include <string>
#include <string_view>

#include "ir/plan/plan.h"

namespace salicon {

/// One line of C++ comment, with its newline, that gives a launch's ONNX nodes, its shapes and the
/// `configuration`, if that is not empty:
///
///     // MatMul 'up', Add 'bias': f16 [128, 768] x [768, 3072], tensor_cores 128x128x32.
///
/// Names may hold any bytes. They are escaped, so that none can end or continue the comment.
std::string kernelComment(const Plan& plan, const Launch& launch, std::string_view configuration);

}  // namespace salicon
