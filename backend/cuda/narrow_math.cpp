#include "backend/cuda/narrow_math.h"

#include <map>
#include <numbers>
#include <optional>
#include <ranges>
#include <set>

namespace salicon::cuda {
namespace {

using kernel::SsaValue;
using kernel::Statement;

bool computes(const Statement& statement, Opcode opcode) {
  return statement.as<kernel::Compute>() && statement.as<kernel::Compute>()->opcode == opcode;
}

/// Whether a small relative error in an operand makes no larger one in the result.
bool keepsRelativeError(const Statement& statement) {
  return statement.as<kernel::Join>() || statement.as<kernel::Extract>() ||
         computes(statement, Opcode::Mul) || computes(statement, Opcode::Div) ||
         computes(statement, Opcode::Neg) || computes(statement, Opcode::Select);
}

class NarrowMath {
 public:
  explicit NarrowMath(const kernel::Kernel& kernel) {
    forEachStatement(kernel.body, [&](const Statement& statement) {
      definitions_[statement.result.id] = &statement;
    });
  }

  /// Goes backwards, so that it has seen all of a value's uses when it comes to the value. Returns
  /// whether it changed anything.
  bool shorten(kernel::Block& block) {
    bool changes = false;
    for (Statement& statement : block | std::views::reverse) {
      changes |= shorten(statement.body);
      const bool bearsError = !exact_.contains(statement.result.id);
      if (bearsError && statement.result.dtype == DType::F32) changes |= replace(statement);
      const bool rounds =
          computes(statement, Opcode::Cast) && isNarrowFloat(statement.result.dtype);
      if (rounds || (bearsError && keepsRelativeError(statement))) continue;
      for (const SsaValue& operand : statement.operands) exact_.insert(operand.id);
    }
    return changes;
  }

 private:
  using Found = std::optional<SsaValue>;

  bool replace(Statement& statement) const {
    const Found gelu = geluOperand(statement);
    const Found exponent = logisticExponent(statement);
    if (!gelu && !exponent) return false;
    statement.instruction = kernel::Intrinsic{gelu ? "shortGelu" : "shortLogisticOfMinus"};
    statement.operands = {gelu ? *gelu : *exponent};
    return true;
  }

  /// The `x` of `(x * 0.5) * (erf(x / sqrt(2)) + 1)`, as the Gelu composite spells it.
  Found geluOperand(const Statement& statement) const {
    if (!computes(statement, Opcode::Mul)) return std::nullopt;
    for (const int side : {0, 1}) {
      const Found x = beside(0.5, Opcode::Mul, statement.operands[side]);
      const Found scaled =
          within(Opcode::Erf, beside(1, Opcode::Add, statement.operands[1 - side]));
      const Found same = beside(1 / std::numbers::sqrt2, Opcode::Mul, scaled);
      if (x && same && x->id == same->id) return x;
    }
    return std::nullopt;
  }

  /// The `t` of `1 / (exp(t) + 1)`.
  Found logisticExponent(const Statement& statement) const {
    if (!computes(statement, Opcode::Div) || !holds(statement.operands[0], 1)) return std::nullopt;
    return within(Opcode::Exp, beside(1, Opcode::Add, statement.operands[1]));
  }

  bool holds(const SsaValue& value, double number) const {
    const auto* literal = definitions_.at(value.id)->as<kernel::Literal>();
    return literal && static_cast<float>(literal->value.real) == static_cast<float>(number);
  }

  /// The operand of a unary operation.
  Found within(Opcode opcode, const Found& value) const {
    if (!value || !computes(*definitions_.at(value->id), opcode)) return std::nullopt;
    return definitions_.at(value->id)->operands[0];
  }

  /// The other operand of a commutative operation on `number`.
  Found beside(double number, Opcode opcode, const Found& value) const {
    if (!within(opcode, value)) return std::nullopt;
    const std::vector<SsaValue>& operands = definitions_.at(value->id)->operands;
    for (const int side : {0, 1}) {
      if (holds(operands[side], number)) return operands[1 - side];
    }
    return std::nullopt;
  }

  std::map<int, const Statement*> definitions_;
  /// The values that some use needs in full.
  std::set<int> exact_;
};

}  // namespace

void shortenNarrowMath(kernel::Kernel& kernel) {
  if (NarrowMath(kernel).shorten(kernel.body)) eliminateDeadCode(kernel);
}

}  // namespace salicon::cuda
