#include "backend/cpu/llvm/index_scope.h"

#include <algorithm>

#include "ir/kernel/kernel.h"
#include "ir/support/error.h"

namespace salicon::cpu {

void IndexScope::bind(Expr symbol, llvm::Value* value) {
  scalars_[symbol] = value;
  // The index of an unrolled loop is a constant, and holds nothing inside the loops around it.
  if (!llvm::isa<llvm::Constant>(value))
    depths_.emplace(symbol, static_cast<int>(depths_.size()) + 1);
}

int IndexScope::depthOf(Expr expr) const {
  int depth = 0;
  for (Expr symbol : expr.symbols()) {
    if (const auto found = depths_.find(symbol); found != depths_.end()) {
      depth = std::max(depth, found->second);
    }
  }
  return depth;
}

llvm::Value* IndexScope::scalar(Expr expr) {
  if (const auto found = scalars_.find(expr); found != scalars_.end()) return found->second;
  llvm::Value* value = build(expr, ir_->getInt64Ty(), 1);
  return scalars_[expr] = value;
}

llvm::Value* IndexScope::vector(Expr expr, int lanes) {
  const DType dtype = lanes > 1 && kernel::fitsInt32(expr) ? DType::I32 : DType::I64;
  return evaluate(expr, valueType(*ir_, dtype, lanes), lanes);
}

llvm::Value* IndexScope::condition(Expr expr, int lanes) {
  if (lanes > 1 && !expr.dependsOn(kernel::lane(lanes))) {
    return ir_->CreateVectorSplat(lanes, condition(expr));
  }
  if (expr.kind() == ExprKind::All) {
    llvm::Value* all = nullptr;
    for (Expr operand : expr.operands()) {
      llvm::Value* next = condition(operand, lanes);
      all = all ? ir_->CreateAnd(all, next) : next;
    }
    return all;
  }
  if (expr.kind() == ExprKind::NonNegative)
    return ir_->CreateIsNotNeg(vector(expr.operands()[0], lanes));
  return ir_->CreateIsNotNull(vector(expr, lanes));
}

llvm::Value* IndexScope::evaluate(Expr expr, llvm::Type* type, int lanes) {
  if (lanes == 1) return scalar(expr);
  if (expr.dependsOn(kernel::lane(lanes))) return build(expr, type, lanes);
  return ir_->CreateVectorSplat(lanes, ir_->CreateTrunc(scalar(expr), type->getScalarType()));
}

llvm::Value* IndexScope::build(Expr expr, llvm::Type* type, int lanes) {
  const auto operand = [&](size_t i) { return evaluate(expr.operands()[i], type, lanes); };
  switch (expr.kind()) {
    case ExprKind::Symbol:
      expect(expr == kernel::lane(lanes), "a symbol is not bound");
      return ir_->CreateStepVector(type);
    case ExprKind::Sum:
      return buildSum(expr, type, lanes);
    case ExprKind::Product: {
      llvm::Value* product = operand(0);
      for (size_t i = 1; i < expr.operands().size(); ++i)
        product = ir_->CreateMul(product, operand(i));
      return product;
    }
    case ExprKind::FloorDiv:
    case ExprKind::Mod:
      return buildDivision(expr, type, lanes);
    case ExprKind::Min:
    case ExprKind::Max: {
      llvm::Value* first = operand(0);
      return ir_->CreateBinaryIntrinsic(
          expr.kind() == ExprKind::Min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, first,
          operand(1));
    }
    case ExprKind::NonNegative:
    case ExprKind::All:
      return ir_->CreateZExt(condition(expr, lanes), type);
  }
  internalError("unknown kind of expression");
}

/// Adds the outer terms first, so that each partial sum can leave the loops inside it.
llvm::Value* IndexScope::buildSum(Expr sum, llvm::Type* type, int lanes) {
  Axes order = allAxes(static_cast<int>(sum.operands().size()));
  std::ranges::stable_sort(order, {}, [&](int i) { return depthOf(sum.operands()[i]); });
  llvm::Value* total = llvm::ConstantInt::get(type, sum.offset(), true);
  for (int i : order) {
    llvm::Value* scale = llvm::ConstantInt::get(type, sum.coefficients()[i], true);
    total = ir_->CreateAdd(total, ir_->CreateMul(evaluate(sum.operands()[i], type, lanes), scale));
  }
  return total;
}

llvm::Value* IndexScope::buildDivision(Expr expr, llvm::Type* type, int lanes) {
  const Expr dividend = expr.operands()[0];
  llvm::Value* a = evaluate(dividend, type, lanes);
  // A dimension of 0 divides only indices that are never used, and must not trap.
  llvm::Value* b = evaluate(max(expr.operands()[1], 1), type, lanes);
  const bool isQuotient = expr.kind() == ExprKind::FloorDiv;
  if (dividend.bounds().min >= 0) return isQuotient ? ir_->CreateUDiv(a, b) : ir_->CreateURem(a, b);

  llvm::Value* remainder = ir_->CreateSRem(a, b);
  llvm::Value* borrow = ir_->CreateSExt(ir_->CreateIsNeg(remainder), type);
  return isQuotient ? ir_->CreateAdd(ir_->CreateSDiv(a, b), borrow)
                    : ir_->CreateAdd(remainder, ir_->CreateAnd(borrow, b));
}

}  // namespace salicon::cpu
