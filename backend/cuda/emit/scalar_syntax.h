#pragma once

#include <string>
#include <vector>

#include "ir/types/opcode.h"

// How CUDA C++, with the helpers of prelude.cuh, spells the scalar part of the kernel IR.
namespace salicon::cuda {

std::string typeName(DType dtype);
std::string literalText(const Scalar& value);

/// `operands` are primary expressions, of type `operandType` (a Select's condition apart).
std::string operationText(Opcode opcode, DType operandType, DType resultType,
                          const std::vector<std::string>& operands);

}  // namespace salicon::cuda
