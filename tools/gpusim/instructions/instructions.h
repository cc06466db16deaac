// The instruction set. Each file here holds one family of opcodes: how they decode and what they
// do.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "tools/gpusim/builder/arithmetic.h"
#include "tools/gpusim/builder/operation.h"
#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {

using Decoder = void (*)(Operation&);
using Opcodes = std::map<std::string_view, Decoder>;

Opcodes asyncCopyOpcodes();
Opcodes atomicOpcodes();
Opcodes barrierOpcodes();
Opcodes bitOpcodes();
Opcodes collectiveOpcodes();
Opcodes compareOpcodes();
Opcodes convertOpcodes();
Opcodes floatOpcodes();
Opcodes integerOpcodes();
Opcodes matrixOpcodes();
Opcodes mbarrierOpcodes();
Opcodes memoryOpcodes();
Opcodes moveOpcodes();
Opcodes warpgroupOpcodes();

/// The forms of `cp.async.bulk`.
void decodeBulkCopy(Operation& operation);

// Steps that several families share.

/// An integer operand, extended to at least 32 bits.
Value readInteger(Operation& operation, size_t index, Type type);

/// Emits an access to `address`, which becomes the first two inputs.
Instruction& emitAccess(Builder& builder, Handler handler, const Address& address,
                        const RowList& outputs, const RowList& inputs);

/// Takes `.sync.aligned`, and makes the last step wait for its whole warp.
void makeLastWarpWide(Operation& operation);

/// Waits for all but the latest `mayRemain` groups, which are the work of agent `index` of `role`.
void waitForAsyncGroups(Warp& warp, AsyncGroups& groups, uint32_t mayRemain, Role role,
                        uint32_t index);

}  // namespace salicon::gpusim
