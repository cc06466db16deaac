#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/expr/expr.h"
#include "runtime/core/tables.h"

namespace salicon {

/// Straight-line code that computes integer expressions from the symbols, which come first.
class Program {
 public:
  explicit Program(std::span<const Expr> symbols);

  /// Appends what is needed to compute `expr`, unless that is there already.
  SaliconSlot slotOf(Expr expr);

  /// The instructions so far whose results change with the symbol, in order.
  std::vector<SaliconSlot> dependentsOf(Expr symbol) const;

  const std::vector<SaliconInstruction>& instructions() const { return instructions_; }

 private:
  SaliconSlot append(const SaliconInstruction& instruction);
  SaliconSlot compile(Expr expr);
  SaliconSlot compileSum(Expr sum);
  SaliconSlot combineOperands(SaliconOperation operation, Expr expr);

  std::vector<SaliconInstruction> instructions_;
  std::map<Expr, SaliconSlot, Expr::Order> slots_;
};

}  // namespace salicon
