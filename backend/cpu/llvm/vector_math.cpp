// The coefficients are minimax fits over the stated ranges, highest power first.
#include <initializer_list>

#include "backend/cpu/llvm/arithmetic.h"

namespace salicon::cpu {
namespace {

using llvm::Intrinsic::ID;
using Number = llvm::Value*;

class Math {
 public:
  Math(IRBuilder& ir, llvm::Type* type) : ir_(ir), type_(type) {}

  /// e^x = 2^n * e^r, with |r| <= ln(2) / 2.
  Number exp(Number x) {
    const Number tooSmall = ir_.CreateFCmpOLT(x, constant(-87.33654));
    const Number bounded = atMost(ir_.CreateSelect(tooSmall, constant(0), x), 89);
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    const Number rounder = constant(0x1.8p23);
    const Number shifted = fma(bounded, constant(1.4426950408889634), rounder);
    const Number n = ir_.CreateFSub(shifted, rounder);
    // ln(2) in two parts, of which the first multiplies n exactly.
    const Number r =
        fma(n, constant(2.1219444005469057e-4), fma(n, constant(-0.693359375), bounded));
    const Number power =
        polynomial(r, {0.00139505218, 0.00836890842, 0.0416662053, 0.166665187, 0.50000001, 1, 1});

    // 2^n in two factors, because n reaches 128.
    llvm::Type* bits = type_->getWithNewType(ir_.getInt32Ty());
    const Number exponent =
        ir_.CreateSub(ir_.CreateBitCast(shifted, bits), ir_.CreateBitCast(rounder, bits));
    const auto twoTo = [&](Number whole) {
      const Number biased = ir_.CreateAdd(whole, llvm::ConstantInt::get(bits, 127));
      return ir_.CreateBitCast(ir_.CreateShl(biased, 23), type_);
    };
    const Number half = ir_.CreateAShr(exponent, 1);
    const Number result =
        ir_.CreateFMul(ir_.CreateFMul(power, twoTo(half)), twoTo(ir_.CreateSub(exponent, half)));
    return ir_.CreateSelect(tooSmall, constant(0), result);
  }

  /// x times a ratio of polynomials in its square.
  Number tanh(Number x) {
    const Number size = abs(x);
    const Number square = ir_.CreateFMul(size, size);
    const Number above =
        polynomial(square, {1.33191076e-08, 2.05835095e-05, 0.00349403638, 0.133797199, 1});
    const Number below =
        polynomial(square, {7.76203478e-07, 0.000328309572, 0.0258710813, 0.467130363, 1});
    return sigmoid(x, 9.02, atMost(ir_.CreateFDiv(ir_.CreateFMul(size, above), below), 1));
  }

  /// erfc(x) = (1 + e)^-8 for a polynomial e. Squaring e itself keeps the digits near 0, and the
  /// division rounds once near 1, where GELU's 1 + erf(x) cancels.
  Number erf(Number x) {
    const Number size = abs(x);
    Number e = ir_.CreateFMul(
        size,
        polynomial(size, {5.80614464e-06, -1.31039757e-05, 6.54785962e-05, 0.000203645903,
                          0.00138426259, 0.00334582148, 0.0245489855, 0.0895238061, 0.141047407}));
    for (int squaring = 0; squaring < 3; ++squaring) e = fma(e, e, ir_.CreateFAdd(e, e));
    return sigmoid(x, 3.92, ir_.CreateFDiv(e, ir_.CreateFAdd(e, constant(1))));
  }

 private:
  Number constant(double value) const { return llvm::ConstantFP::get(type_, value); }
  Number call(ID id, llvm::ArrayRef<Number> operands) {
    return ir_.CreateIntrinsic(id, {type_}, operands);
  }
  Number fma(Number a, Number b, Number c) { return call(llvm::Intrinsic::fmuladd, {a, b, c}); }
  Number abs(Number x) { return call(llvm::Intrinsic::fabs, {x}); }
  Number withSignOf(Number size, Number x) { return call(llvm::Intrinsic::copysign, {size, x}); }

  /// NaN stays NaN.
  Number atMost(Number x, double limit) {
    return ir_.CreateSelect(ir_.CreateFCmpOGT(x, constant(limit)), constant(limit), x);
  }

  Number polynomial(Number x, std::initializer_list<double> coefficients) {
    Number sum = nullptr;
    for (double coefficient : coefficients) {
      sum = sum ? fma(sum, x, constant(coefficient)) : constant(coefficient);
    }
    return sum;
  }

  /// An odd function that rounds to 1 from `limit` on, and is `size` for a smaller |x|.
  Number sigmoid(Number x, double limit, Number size) {
    return withSignOf(
        ir_.CreateSelect(ir_.CreateFCmpOGT(abs(x), constant(limit)), constant(1), size), x);
  }

  IRBuilder& ir_;
  llvm::Type* type_;
};

}  // namespace

llvm::Value* approximate(IRBuilder& ir, Opcode opcode, llvm::Value* x) {
  Math math(ir, x->getType());
  return opcode == Opcode::Exp ? math.exp(x) : opcode == Opcode::Tanh ? math.tanh(x) : math.erf(x);
}

}  // namespace salicon::cpu
