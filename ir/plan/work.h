#pragma once

#include <span>
#include <string>

#include "ir/plan/plan.h"

// What a launch does, for profiles.
namespace salicon {

/// "Conv 'stem', Relu 'act'", with the count of any beyond the first few.
std::string describeNodes(const Group& group);

/// The operands that a node reads on ordinary inputs: all but those of a Transform's fallback.
std::span<const Value> usualOperands(Value node);

/// Two for each term of a matmul, and otherwise one for each operation on each element.
Expr operationsOf(const Group& group);
/// The same without the work on weights alone, such as dequantizing them: the model's own
/// arithmetic.
Expr flopsOf(const Group& group);

/// The sizes of the tensors that it reads and writes, whole.
Expr bytesTouchedBy(const Plan& plan, const Launch& launch);

}  // namespace salicon
