#pragma once

#include <map>

#include "backend/cpu/llvm/arithmetic.h"
#include "ir/expr/expr.h"

namespace salicon::cpu {

/// The LLVM values of a kernel's integer expressions at one place. An inner block takes a copy.
class IndexScope {
 public:
  explicit IndexScope(IRBuilder& ir) : ir_(&ir) {}

  /// Symbols that are bound later count as further in.
  void bind(Expr symbol, llvm::Value* value);
  /// How far in the innermost symbol of the expression is bound: 0 for a constant.
  int depthOf(Expr expr) const;

  /// An i64, for an expression that does not vary by lane.
  llvm::Value* scalar(Expr expr);
  /// Integers for all lanes, of 32 bits where that is enough.
  llvm::Value* vector(Expr expr, int lanes);
  /// An i1 for each lane.
  llvm::Value* condition(Expr expr, int lanes = 1);

 private:
  llvm::Value* evaluate(Expr expr, llvm::Type* type, int lanes);
  llvm::Value* build(Expr expr, llvm::Type* type, int lanes);
  llvm::Value* buildSum(Expr sum, llvm::Type* type, int lanes);
  llvm::Value* buildDivision(Expr expr, llvm::Type* type, int lanes);

  IRBuilder* ir_;
  std::map<Expr, llvm::Value*, Expr::Order> scalars_;
  std::map<Expr, int, Expr::Order> depths_;
};

}  // namespace salicon::cpu
