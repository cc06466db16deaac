#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/expr.h"
#include "runtime/tables.h"

namespace salicon {

/// Straight-line code that computes integer expressions from the dimensions when a run starts.
class Program {
 public:
  explicit Program(std::span<const Expr> dimensions);

  /// Appends what is needed to compute `expr`, unless that is there already.
  SaliconSlot slotOf(Expr expr);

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
