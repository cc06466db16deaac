// kernel::DotProduct, by the instructions that a target has for it.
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

}  // namespace

llvm::Value* dotProduct(IRBuilder& ir, const CpuTarget& target, DType operandType, llvm::Value* lhs,
                        llvm::Value* rhs, llvm::Value* sums) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(sums->getType())->getNumElements();
  lhs = ir.CreateVectorSplat(lanes, ir.CreateBitCast(lhs, ir.getInt32Ty()));
  if (target.triple.starts_with("aarch64")) {
    const bool isBF16 = operandType == DType::BF16;
    llvm::Type* terms = isBF16 ? rhs->getType()->getWithNewType(ir.getBFloatTy()) : rhs->getType();
    return call(ir, isBF16 ? intrinsic::aarch64_neon_bfdot : intrinsic::aarch64_neon_usdot,
                {sums->getType(), terms}, {sums, lhs, rhs});
  }
  const int width = std::countr_zero(lanes / 4);
  if (operandType == DType::U8 && !target.dotsBytes) {
    // The cost model allows this only for weights whose pairs of products fit I16.
    lhs = call(ir, kX86BytePairs.at(width), {}, {lhs, rhs});
    rhs = llvm::ConstantInt::get(lhs->getType(), 1);
    operandType = DType::I16;
  }
  if (operandType == DType::I16)
    return ir.CreateAdd(sums, call(ir, kX86Halves.at(width), {}, {lhs, rhs}));
  return call(ir, (operandType == DType::BF16 ? kX86BF16 : kX86Bytes).at(width), {},
              {sums, lhs, rhs});
}

}  // namespace salicon::cpu
