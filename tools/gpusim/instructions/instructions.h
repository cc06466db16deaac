// The instruction set. Each file here holds one family of opcodes: how they decode and what they
// do.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "tools/gpusim/builder/arithmetic.h"
#include "tools/gpusim/builder/operation.h"

namespace salicon::gpusim {

using Decoder = void (*)(Operation&);
using Opcodes = std::map<std::string_view, Decoder>;

Opcodes asyncCopyOpcodes();
Opcodes atomicOpcodes();
Opcodes bitOpcodes();
Opcodes collectiveOpcodes();
Opcodes compareOpcodes();
Opcodes convertOpcodes();
Opcodes floatOpcodes();
Opcodes integerOpcodes();
Opcodes matrixOpcodes();
Opcodes memoryOpcodes();
Opcodes moveOpcodes();

// Steps that several families share.

/// An integer operand, extended to at least 32 bits.
Value readInteger(Operation& operation, size_t index, Type type);

/// Emits an access to `address`, which becomes the first two inputs.
Instruction& emitAccess(Builder& builder, Handler handler, const Address& address,
                        const RowList& outputs, const RowList& inputs);

}  // namespace salicon::gpusim
