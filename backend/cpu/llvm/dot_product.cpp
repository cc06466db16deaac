// kernel::DotProduct, by the instructions that a target has for it.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <bit>

#include "backend/cpu/llvm/arithmetic.h"

namespace salicon::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;

/// For 4, 8 and 16 sums.
using ByWidth = std::array<intrinsic::ID, 3>;

constexpr ByWidth kX86Halves = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                intrinsic::x86_avx512_pmaddw_d_512};
constexpr ByWidth kX86BytePairs = {intrinsic::x86_ssse3_pmadd_ub_sw_128,
                                   intrinsic::x86_avx2_pmadd_ub_sw,
                                   intrinsic::x86_avx512_pmaddubs_w_512};
constexpr ByWidth kX86Bytes = {intrinsic::x86_avx512_vpdpbusd_128,
                               intrinsic::x86_avx512_vpdpbusd_256,
                               intrinsic::x86_avx512_vpdpbusd_512};
constexpr ByWidth kX86BF16 = {intrinsic::x86_avx512bf16_dpbf16ps_128,
                              intrinsic::x86_avx512bf16_dpbf16ps_256,
                              intrinsic::x86_avx512bf16_dpbf16ps_512};

/// The operands have the right bits, and take the types that the intrinsic declares.
llvm::Value* call(IRBuilder& ir, intrinsic::ID id, llvm::ArrayRef<llvm::Type*> overloads,
                  llvm::SmallVector<llvm::Value*, 3> operands) {
  const llvm::FunctionType* type = intrinsic::getType(ir.getContext(), id, overloads);
  for (unsigned i = 0; i < operands.size(); ++i) {
    operands[i] = ir.CreateBitCast(operands[i], type->getParamType(i));
  }
  return ir.CreateIntrinsic(id, overloads, operands);
}

/// The sums of neighbouring products, as `type`, in plain arithmetic.
llvm::Value* sumsOfPairs(IRBuilder& ir, llvm::Value* lhs, llvm::Value* rhs, bool isRhsSigned,
                         llvm::FixedVectorType* type) {
  llvm::Type* wide = llvm::VectorType::getDoubleElementsVectorType(type);
  llvm::Value* products = ir.CreateMul(ir.CreateSExt(ir.CreateBitCast(lhs, rhs->getType()), wide),
                                       ir.CreateIntCast(rhs, wide, isRhsSigned));
  const auto every = [&](unsigned first) {
    return ir.CreateShuffleVector(products,
                                  llvm::createStrideMask(first, 2, type->getNumElements()));
  };
  llvm::Value* even = every(0);
  return ir.CreateAdd(even, every(1));
}

llvm::Value* sumsOfHalves(IRBuilder& ir, const CpuTarget& target, llvm::Value* lhs,
                          llvm::Value* rhs, llvm::FixedVectorType* type) {
  if (!target.isX86()) return sumsOfPairs(ir, lhs, rhs, /*isRhsSigned=*/true, type);
  return call(ir, kX86Halves.at(std::countr_zero(type->getNumElements() / 4)), {}, {lhs, rhs});
}

}  // namespace

llvm::Value* dotProduct(IRBuilder& ir, const CpuTarget& target, DType operandType, llvm::Value* lhs,
                        llvm::Value* rhs, llvm::Value* sums) {
  auto* type = llvm::cast<llvm::FixedVectorType>(sums->getType());
  const bool sumsPairs = type->getScalarSizeInBits() == 16;
  const unsigned lanes = type->getNumElements() / (sumsPairs ? 2 : 1);
  lhs = ir.CreateVectorSplat(lanes, ir.CreateBitCast(lhs, ir.getInt32Ty()));
  if (operandType == DType::U8 && !sumsPairs && !target.dotsBytes) {
    // The even bytes as I16, and then the odd ones.
    auto* halves = llvm::FixedVectorType::get(ir.getInt16Ty(), 2 * lanes);
    lhs = ir.CreateBitCast(lhs, halves);
    rhs = ir.CreateBitCast(rhs, halves);
    for (const int shift : {8, 0}) {
      sums = ir.CreateAdd(sums, sumsOfHalves(ir, target, ir.CreateLShr(ir.CreateShl(lhs, shift), 8),
                                             ir.CreateAShr(ir.CreateShl(rhs, shift), 8), type));
    }
    return sums;
  }
  if (!sumsPairs && operandType == DType::I16)
    return ir.CreateAdd(sums, sumsOfHalves(ir, target, lhs, rhs, type));
  const bool isArm = target.triple.starts_with("aarch64");
  if (isArm && sumsPairs)
    return ir.CreateAdd(sums, sumsOfPairs(ir, lhs, rhs, /*isRhsSigned=*/false, type));
  // The instructions take their unsigned bytes first.
  if (operandType == DType::I8) std::swap(lhs, rhs);
  if (isArm) {
    const bool isBF16 = operandType == DType::BF16;
    llvm::Type* terms = isBF16 ? llvm::FixedVectorType::get(ir.getBFloatTy(), 2 * lanes)
                               : llvm::FixedVectorType::get(ir.getInt8Ty(), 4 * lanes);
    return call(ir, isBF16 ? intrinsic::aarch64_neon_bfdot : intrinsic::aarch64_neon_usdot,
                {type, terms}, {sums, lhs, rhs});
  }
  const int width = std::countr_zero(lanes / 4);
  if (sumsPairs) return ir.CreateAdd(sums, call(ir, kX86BytePairs.at(width), {}, {lhs, rhs}));
  return call(ir, (operandType == DType::BF16 ? kX86BF16 : kX86Bytes).at(width), {},
              {sums, lhs, rhs});
}

}  // namespace salicon::cpu
