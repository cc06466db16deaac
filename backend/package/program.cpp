#include "backend/package/program.h"

#include "ir/support/error.h"

namespace salicon {

Program::Program(std::span<const Expr> symbols) {
  for (const Expr symbol : symbols) slots_[symbol] = append({kSaliconSymbol});
}

SaliconSlot Program::slotOf(Expr expr) {
  if (const auto found = slots_.find(expr); found != slots_.end()) return found->second;
  const SaliconSlot slot = compile(expr);
  slots_[expr] = slot;
  return slot;
}

std::vector<SaliconSlot> Program::dependentsOf(Expr symbol) const {
  std::vector<bool> changes(instructions_.size());
  changes[slots_.at(symbol)] = true;
  std::vector<SaliconSlot> dependents;
  for (SaliconSlot slot = 0; slot < instructions_.size(); ++slot) {
    const auto [operation, lhs, rhs, constant] = instructions_[slot];
    if (operation == kSaliconSymbol || operation == kSaliconConstant) continue;
    changes[slot] = changes[lhs] || (operation != kSaliconNonNegative && changes[rhs]);
    if (changes[slot]) dependents.push_back(slot);
  }
  return dependents;
}

SaliconSlot Program::append(const SaliconInstruction& instruction) {
  instructions_.push_back(instruction);
  return instructions_.size() - 1;
}

SaliconSlot Program::compile(Expr expr) {
  switch (expr.kind()) {
    case ExprKind::Sum:
      return compileSum(expr);
    case ExprKind::Product:
    case ExprKind::All:
      return combineOperands(kSaliconMultiply, expr);
    case ExprKind::FloorDiv:
      return combineOperands(kSaliconFloorDiv, expr);
    case ExprKind::Mod:
      return combineOperands(kSaliconMod, expr);
    case ExprKind::Min:
      return combineOperands(kSaliconMin, expr);
    case ExprKind::Max:
      return combineOperands(kSaliconMax, expr);
    case ExprKind::NonNegative:
      return append({kSaliconNonNegative, slotOf(expr.operands().front())});
    case ExprKind::Symbol:
      break;
  }
  internalError(fmt::format("the plan mentions {}, which no step binds", toString(expr)));
}

SaliconSlot Program::compileSum(Expr sum) {
  if (sum.isConstant()) return append({.operation = kSaliconConstant, .constant = sum.value()});
  std::optional<SaliconSlot> total;
  if (sum.offset() != 0) total = slotOf(sum.offset());
  for (size_t index = 0; index < sum.operands().size(); ++index) {
    SaliconSlot term = slotOf(sum.operands()[index]);
    const int64_t coefficient = sum.coefficients()[index];
    if (coefficient != 1) term = append({kSaliconMultiply, term, slotOf(coefficient)});
    total = total ? append({kSaliconAdd, *total, term}) : term;
  }
  return *total;
}

SaliconSlot Program::combineOperands(SaliconOperation operation, Expr expr) {
  SaliconSlot result = slotOf(expr.operands().front());
  for (const Expr operand : std::span(expr.operands()).subspan(1)) {
    result = append({operation, result, slotOf(operand)});
  }
  return result;
}

}  // namespace salicon
