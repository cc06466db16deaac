#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/plan/target.h"
#include "ir/types/opcode.h"

// The kernel IR's types and scalar operations in LLVM IR. Every function takes scalars or vectors.
namespace salicon::cpu {

using IRBuilder = llvm::IRBuilder<>;

/// Bool is i1, and a narrow float is its 16 bits.
llvm::Type* valueType(IRBuilder& ir, DType dtype, int lanes);
llvm::Constant* constantOf(IRBuilder& ir, const Scalar& value, int lanes);

/// `operandType` is that of the operands, a Select's condition apart.
llvm::Value* compute(IRBuilder& ir, Opcode opcode, DType operandType, DType resultType,
                     llvm::ArrayRef<llvm::Value*> operands);

/// See kernel::DotProduct. `operandType` is the type of `lhs`.
llvm::Value* dotProduct(IRBuilder& ir, const CpuTarget& target, DType operandType, llvm::Value* lhs,
                        llvm::Value* rhs, llvm::Value* sums);

/// Exp, Log, Pow, Tanh, Erf, Sin, Cos, Atan or Rem as formulas, which vectorise where calls to libm
/// would not. Each is within a few units in the last place, Pow within one, and Rem is exact. Exp
/// of F32 gives 0 where the result would be subnormal.
llvm::Value* approximate(IRBuilder& ir, Opcode opcode, llvm::ArrayRef<llvm::Value*> operands);

}  // namespace salicon::cpu
