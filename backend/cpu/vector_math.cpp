// The coefficients are minimax fits over the stated ranges, highest power first.
#include <initializer_list>

#include "backend/cpu/arithmetic.h"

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

  /// An odd polynomial below 0.625, where 1 - 2 / (e^2x + 1) would cancel.
  Number tanh(Number x) {
    const Number size = atMost(abs(x), 10);
    const Number near =
        odd(size, {-0.00571703656, 0.020650579, -0.0537434953, 0.133314912, -0.333332839, 1});
    const Number growth = ir_.CreateFAdd(exp(ir_.CreateFAdd(size, size)), constant(1));
    const Number far = ir_.CreateFSub(constant(1), ir_.CreateFDiv(constant(2), growth));
    return withSignOf(ir_.CreateSelect(ir_.CreateFCmpOLT(size, constant(0.625)), near, far), x);
  }

  /// An odd polynomial below 1, and from there to 4 a fit of log(1 - erf).
  Number erf(Number x) {
    const Number size = atMost(abs(x), 4);
    const Number near = odd(size, {7.8891195e-05, -0.000802084127, 0.00518953534, -0.0268544446,
                                   0.112836002, -0.376126271, 1.12837917});
    const Number logRest =
        polynomial(size, {0.000133162131, -0.00240181905, 0.0195787177, -0.0982640446, -0.643826553,
                          -1.12362235, -0.00120268069});
    const Number far = ir_.CreateFSub(constant(1), exp(logRest));
    return withSignOf(ir_.CreateSelect(ir_.CreateFCmpOLT(size, constant(1)), near, far), x);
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

  /// x times a polynomial in its square.
  Number odd(Number x, std::initializer_list<double> coefficients) {
    return ir_.CreateFMul(x, polynomial(ir_.CreateFMul(x, x), coefficients));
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
