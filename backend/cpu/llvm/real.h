#pragma once

#include <initializer_list>

#include "backend/cpu/llvm/arithmetic.h"

// Floats in LLVM IR with operators, so that a formula reads as one.
namespace salicon::cpu {

/// A scalar or a vector, of F32 or F64. Comparisons are false for NaN, and give LLVM's conditions.
class Real {
 public:
  Real(IRBuilder& ir, llvm::Value* value) : ir_(&ir), value_(value) {}

  IRBuilder& ir() const { return *ir_; }
  llvm::Value* value() const { return value_; }
  bool isDouble() const { return value_->getType()->getScalarType()->isDoubleTy(); }
  int fractionBits() const { return isDouble() ? 52 : 23; }

  /// Another of its type.
  Real like(double number) const {
    return {*ir_, llvm::ConstantFP::get(value_->getType(), number)};
  }
  Real like(Real other) const { return other; }

  llvm::Value* bits() const {
    return ir_->CreateBitCast(
        value_, value_->getType()->getWithNewType(ir_->getIntNTy(isDouble() ? 64 : 32)));
  }
  Real withBits(llvm::Value* bits) const {
    return {*ir_, ir_->CreateBitCast(bits, value_->getType())};
  }

  Real widened() const { return as(ir_->getDoubleTy()); }
  Real narrowed() const { return as(ir_->getFloatTy()); }

  Real operator+(auto rhs) const { return {*ir_, ir_->CreateFAdd(value_, like(rhs).value_)}; }
  Real operator-(auto rhs) const { return {*ir_, ir_->CreateFSub(value_, like(rhs).value_)}; }
  Real operator*(auto rhs) const { return {*ir_, ir_->CreateFMul(value_, like(rhs).value_)}; }
  Real operator/(auto rhs) const { return {*ir_, ir_->CreateFDiv(value_, like(rhs).value_)}; }
  Real operator-() const { return {*ir_, ir_->CreateFNeg(value_)}; }
  llvm::Value* operator<(auto rhs) const { return ir_->CreateFCmpOLT(value_, like(rhs).value_); }
  llvm::Value* operator>(auto rhs) const { return ir_->CreateFCmpOGT(value_, like(rhs).value_); }
  llvm::Value* equals(auto rhs) const { return ir_->CreateFCmpOEQ(value_, like(rhs).value_); }

  /// `*this * factor + term`. Some processors round it twice, so no formula may count on once.
  Real times(auto factor, auto term) const {
    return call(llvm::Intrinsic::fmuladd, {value_, like(factor).value_, like(term).value_});
  }
  Real abs() const { return call(llvm::Intrinsic::fabs, {value_}); }
  Real floor() const { return call(llvm::Intrinsic::floor, {value_}); }
  Real withSignOf(Real other) const {
    return call(llvm::Intrinsic::copysign, {value_, other.value_});
  }

  /// Itself, but `other` where the condition holds.
  Real unless(llvm::Value* condition, auto other) const {
    return {*ir_, ir_->CreateSelect(condition, like(other).value_, value_)};
  }
  /// NaN stays NaN.
  Real atMost(double limit) const { return unless(*this > limit, limit); }
  Real atLeast(double limit) const { return unless(*this < limit, limit); }

  /// The highest power's coefficient comes first.
  Real polynomial(std::initializer_list<double> coefficients) const {
    Real sum = like(*coefficients.begin());
    for (const double* next = coefficients.begin() + 1; next != coefficients.end(); ++next) {
      sum = sum.times(*this, *next);
    }
    return sum;
  }

 private:
  Real as(llvm::Type* element) const {
    return {*ir_, ir_->CreateFPCast(value_, value_->getType()->getWithNewType(element))};
  }
  Real call(llvm::Intrinsic::ID id, llvm::ArrayRef<llvm::Value*> operands) const {
    return {*ir_, ir_->CreateIntrinsic(id, {value_->getType()}, operands)};
  }

  IRBuilder* ir_;
  llvm::Value* value_;
};

/// A sum of two F64 that is left undone, and so has about twice the digits: a double-double.
struct RealPair {
  Real high;
  Real low;

  /// Knuth's exact sum.
  static RealPair sum(Real lhs, Real rhs) {
    const Real total = lhs + rhs;
    const Real ofRhs = total - lhs;
    const Real lostOfLhs = lhs - (total - ofRhs);
    return {total, lostOfLhs + (rhs - ofRhs)};
  }

  /// Dekker's product, of halves whose own products are exact.
  static RealPair product(Real lhs, Real rhs) {
    const auto [lhsHigh, lhsLow] = halvesOf(lhs);
    const auto [rhsHigh, rhsLow] = halvesOf(rhs);
    const Real rounded = lhs * rhs;
    const Real most = lhsHigh.times(rhsLow, lhsHigh.times(rhsHigh, -rounded));
    return {rounded, lhsLow.times(rhsLow, lhsLow.times(rhsHigh, most))};
  }

  RealPair operator+(const RealPair& other) const {
    const RealPair first = sum(high, other.high);
    return {first.high, first.low + (low + other.low)};
  }
  RealPair operator*(const RealPair& other) const {
    const RealPair first = product(high, other.high);
    return {first.high, high.times(other.low, low.times(other.high, first.low))};
  }

 private:
  static RealPair halvesOf(Real x) {
    const Real high = x.withBits(x.ir().CreateAnd(x.bits(), ~uint64_t{0} << 27));
    return {high, x - high};
  }
};

}  // namespace salicon::cpu
