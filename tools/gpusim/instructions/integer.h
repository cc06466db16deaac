#pragma once

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {

/// Applies `function` to the instruction's source operands, which are all integers of `type`.
void decodeIntegers(Operation& operation, Type type, const Lanewise& function);

/// Decodes an instruction whose result does not depend on whether its type is signed.
template <typename Function>
void decodeSignless(Operation& operation, Function function) {
  const Type type = operation.takeType();
  decodeIntegers(operation, type, forBits(type, function));
}

template <typename Function>
void decodeSigned(Operation& operation, Function function) {
  const Type type = operation.takeType();
  decodeIntegers(operation, type, forInteger(type, function));
}

}  // namespace salicon::gpusim
