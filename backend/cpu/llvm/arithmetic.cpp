#include "backend/cpu/llvm/arithmetic.h"

#include <cmath>

#include "ir/support/error.h"

namespace salicon::cpu {
namespace {

using Number = llvm::Value*;
using Operands = llvm::ArrayRef<Number>;
namespace intrinsic = llvm::Intrinsic;

int lanesOf(Number value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

Number integerLike(Number like, int64_t value) {
  return llvm::ConstantInt::get(like->getType(), value, true);
}

/// Rounds to nearest even by adding to the bits, and keeps a NaN one.
Number narrowToBF16(IRBuilder& ir, Number value) {
  const Number bits = ir.CreateBitCast(value, valueType(ir, DType::U32, lanesOf(value)));
  const Number top = ir.CreateLShr(bits, 16);
  const Number bias = ir.CreateAdd(ir.CreateAnd(top, 1), integerLike(bits, 0x7FFF));
  const Number rounded = ir.CreateSelect(ir.CreateFCmpUNO(value, value), ir.CreateOr(top, 0x40),
                                         ir.CreateLShr(ir.CreateAdd(bits, bias), 16));
  return ir.CreateTrunc(rounded, valueType(ir, DType::BF16, lanesOf(value)));
}

/// LLVM would convert with saturation one lane at a time. The bounds of a small type are floats, so
/// it is enough to clamp to them.
Number truncateToSmallInteger(IRBuilder& ir, Number value, DType to) {
  const auto bound = [&](double end) {
    return llvm::ConstantFP::get(value->getType(), Scalar::of(to, end).toDouble());
  };
  if (isSigned(to)) value = ir.CreateSelect(ir.CreateFCmpUNO(value, value), bound(0), value);
  value = ir.CreateSelect(ir.CreateFCmpOGT(value, bound(-INFINITY)), value, bound(-INFINITY));
  value = ir.CreateSelect(ir.CreateFCmpOLT(value, bound(INFINITY)), value, bound(INFINITY));
  // To clamp again costs nothing, and lets LLVM narrow with the instructions that saturate.
  value = ir.CreateFPToSI(value, valueType(ir, DType::I32, lanesOf(value)));
  const auto end = [&](double it) { return integerLike(value, Scalar::of(to, it).integer); };
  value = ir.CreateBinaryIntrinsic(intrinsic::smax, value, end(-INFINITY));
  value = ir.CreateBinaryIntrinsic(intrinsic::smin, value, end(INFINITY));
  return ir.CreateTrunc(value, valueType(ir, to, lanesOf(value)));
}

Number cast(IRBuilder& ir, Number value, DType from, DType to) {
  const int lanes = lanesOf(value);
  llvm::Type* type = valueType(ir, to, lanes);
  llvm::Type* half = type->getWithNewType(ir.getHalfTy());
  if (from == DType::F16) return ir.CreateFPExt(ir.CreateBitCast(value, half), type);
  if (to == DType::F16) return ir.CreateBitCast(ir.CreateFPTrunc(value, half), type);
  if (from == DType::BF16) {
    return ir.CreateBitCast(
        ir.CreateShl(ir.CreateZExt(value, valueType(ir, DType::U32, lanes)), 16), type);
  }
  if (to == DType::BF16) return narrowToBF16(ir, value);
  if (to == DType::Bool) {
    const Number zero = llvm::Constant::getNullValue(value->getType());
    return isFloat(from) ? ir.CreateFCmpUNE(value, zero) : ir.CreateICmpNE(value, zero);
  }
  if (isFloat(from)) {
    if (isFloat(to)) return ir.CreateFPCast(value, type);
    if (bytesOf(to) <= 2) return truncateToSmallInteger(ir, value, to);
    return ir.CreateIntrinsic(isSigned(to) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                              {type, value->getType()}, {value});
  }
  if (isFloat(to))
    return isSigned(from) ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
  return ir.CreateIntCast(value, type, isSigned(from));
}

Number computeFloat(IRBuilder& ir, Opcode opcode, Operands in) {
  const auto call = [&](intrinsic::ID id) {
    return ir.CreateIntrinsic(id, {in[0]->getType()}, in);
  };
  // Against a constant this is one instruction, which llvm.minimum and llvm.maximum are not.
  const auto secondIf = [&](Number wins) {
    return ir.CreateSelect(ir.CreateOr(wins, ir.CreateFCmpUNO(in[1], in[1])), in[1], in[0]);
  };
  switch (opcode) {
    case Opcode::Exp:
    case Opcode::Log:
    case Opcode::Pow:
    case Opcode::Tanh:
    case Opcode::Erf:
    case Opcode::Sin:
    case Opcode::Cos:
    case Opcode::Atan:
    case Opcode::Rem:
      return approximate(ir, opcode, in);
    case Opcode::Neg:
      return ir.CreateFNeg(in[0]);
    case Opcode::Abs:
      return call(intrinsic::fabs);
    case Opcode::Floor:
      return call(intrinsic::floor);
    case Opcode::Ceil:
      return call(intrinsic::ceil);
    case Opcode::Round:
      return call(intrinsic::roundeven);
    case Opcode::Sqrt:
      return call(intrinsic::sqrt);
    case Opcode::Fma:
      return call(intrinsic::fmuladd);
    case Opcode::Add:
      return ir.CreateFAdd(in[0], in[1]);
    case Opcode::Sub:
      return ir.CreateFSub(in[0], in[1]);
    case Opcode::Mul:
      return ir.CreateFMul(in[0], in[1]);
    case Opcode::Div:
      return ir.CreateFDiv(in[0], in[1]);
    case Opcode::Min:
      return secondIf(ir.CreateFCmpOLT(in[1], in[0]));
    case Opcode::Max:
      return secondIf(ir.CreateFCmpOLT(in[0], in[1]));
    case Opcode::Equal:
      return ir.CreateFCmpOEQ(in[0], in[1]);
    case Opcode::Less:
      return ir.CreateFCmpOLT(in[0], in[1]);
    case Opcode::LessEqual:
      return ir.CreateFCmpOLE(in[0], in[1]);
    default:
      internalError("an opcode does not take floats");
  }
}

/// The processor would trap on a divisor of 0, and on -1 under the lowest integer.
Number divide(IRBuilder& ir, Opcode opcode, bool isSigned, Number dividend, Number divisor) {
  const Number zero = integerLike(divisor, 0);
  const Number byZero = ir.CreateICmpEQ(divisor, zero);
  const Number byMinusOne = isSigned ? ir.CreateICmpEQ(divisor, integerLike(divisor, -1))
                                     : llvm::Constant::getNullValue(byZero->getType());
  const Number safe =
      ir.CreateSelect(ir.CreateOr(byZero, byMinusOne), integerLike(divisor, 1), divisor);
  if (opcode == Opcode::Rem)
    return isSigned ? ir.CreateSRem(dividend, safe) : ir.CreateURem(dividend, safe);
  const Number quotient = isSigned ? ir.CreateSDiv(dividend, safe) : ir.CreateUDiv(dividend, safe);
  return ir.CreateSelect(byZero, zero,
                         ir.CreateSelect(byMinusOne, ir.CreateNeg(dividend), quotient));
}

Number computeInteger(IRBuilder& ir, Opcode opcode, bool isSigned, Operands in) {
  const auto less = [&](Number a, Number b) {
    return isSigned ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
  };
  switch (opcode) {
    case Opcode::Neg:
      return ir.CreateNeg(in[0]);
    case Opcode::Abs:
      return ir.CreateSelect(less(in[0], integerLike(in[0], 0)), ir.CreateNeg(in[0]), in[0]);
    case Opcode::Not:
      return ir.CreateNot(in[0]);
    case Opcode::Add:
      return ir.CreateAdd(in[0], in[1]);
    case Opcode::Sub:
      return ir.CreateSub(in[0], in[1]);
    case Opcode::Mul:
      return ir.CreateMul(in[0], in[1]);
    case Opcode::Fma:
      return ir.CreateAdd(ir.CreateMul(in[0], in[1]), in[2]);
    case Opcode::Div:
    case Opcode::Rem:
      return divide(ir, opcode, isSigned, in[0], in[1]);
    case Opcode::Min:
      return ir.CreateSelect(less(in[1], in[0]), in[1], in[0]);
    case Opcode::Max:
      return ir.CreateSelect(less(in[0], in[1]), in[1], in[0]);
    case Opcode::And:
      return ir.CreateAnd(in[0], in[1]);
    case Opcode::Or:
      return ir.CreateOr(in[0], in[1]);
    case Opcode::Xor:
      return ir.CreateXor(in[0], in[1]);
    case Opcode::Equal:
      return ir.CreateICmpEQ(in[0], in[1]);
    case Opcode::Less:
      return less(in[0], in[1]);
    case Opcode::LessEqual:
      return ir.CreateNot(less(in[1], in[0]));
    default:
      internalError("an opcode does not take integers");
  }
}

}  // namespace

llvm::Type* valueType(IRBuilder& ir, DType dtype, int lanes) {
  llvm::Type* element = dtype == DType::F32 ? ir.getFloatTy()
                        : dtype == DType::F64
                            ? ir.getDoubleTy()
                            : ir.getIntNTy(dtype == DType::Bool ? 1 : 8 * bytesOf(dtype));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Constant* constantOf(IRBuilder& ir, const Scalar& value, int lanes) {
  llvm::Type* type = valueType(ir, value.dtype, lanes);
  return isFloat(value.dtype) ? llvm::ConstantFP::get(type, value.real)
                              : llvm::ConstantInt::get(type, value.integer, isSigned(value.dtype));
}

llvm::Value* compute(IRBuilder& ir, Opcode opcode, DType operandType, DType resultType,
                     llvm::ArrayRef<llvm::Value*> operands) {
  if (opcode == Opcode::Cast) return cast(ir, operands[0], operandType, resultType);
  if (opcode == Opcode::Bitcast) {
    return ir.CreateBitCast(operands[0], valueType(ir, resultType, lanesOf(operands[0])));
  }
  if (opcode == Opcode::Select) return ir.CreateSelect(operands[0], operands[1], operands[2]);
  return isFloat(operandType) ? computeFloat(ir, opcode, operands)
                              : computeInteger(ir, opcode, isSigned(operandType), operands);
}

}  // namespace salicon::cpu
