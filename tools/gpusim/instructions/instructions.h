// The instruction set. Each file here holds one family of opcodes: how they decode and what they
// do.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "tools/gpusim/decode/operation.h"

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

/// Gives meaning to the upper bits of an 8- or 16-bit integer. Leaves wider ones alone.
Value extendTo32(Builder& builder, Value value, Type type);
Value extendTo64(Builder& builder, Value value, Type type);
/// An integer operand, extended to at least 32 bits.
Value readInteger(Operation& operation, size_t index, Type type);

Value addOffset(Builder& builder, Value value, uint64_t offset);
Value invertPredicate(Builder& builder, Value predicate);
Value packHalves(Builder& builder, Value low, Value high);
Value upperHalf(Builder& builder, Value pair);

/// Emits an access to `address`, which becomes the first two inputs.
Instruction& emitAccess(Builder& builder, Handler handler, const Address& address,
                        const RowList& outputs, const RowList& inputs);

}  // namespace salicon::gpusim
