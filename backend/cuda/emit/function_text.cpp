#include "backend/cuda/emit/function_text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/support/error.h"

namespace salicon::cuda {

FunctionText::FunctionText(bool wide) : wide_(wide), blocks_(1) {}

std::string FunctionText::text() const {
  const std::string& body = blocks_.front().text;
  if (body.find("Index") == std::string::npos) return body;
  return fmt::format("  using Index = {};\n{}", wide_ ? "long long" : "int", body);
}

void FunctionText::append(size_t block, const std::string& text) {
  blocks_[block].text.append(2 * (block + 1), ' ').append(text).append("\n");
}

void FunctionText::open(const std::string& head, Expr symbol) {
  const std::string indent(2 * blocks_.size(), ' ');
  Block block;
  for (char letter : indent + head + " {") {
    block.text += letter;
    if (letter == '\n') block.text += indent;
  }
  block.text += '\n';
  if (!symbol.isConstant()) block.names[symbol] = nameOf(symbol);
  blocks_.push_back(std::move(block));
}

void FunctionText::close() {
  const std::string text = std::move(blocks_.back().text);
  blocks_.pop_back();
  blocks_.back().text += text;
  line("}");
}

void FunctionText::declare(size_t block, Expr expr, const std::string& name,
                           const std::string& value) {
  append(block, fmt::format("const Index {} = {};", name, value));
  blocks_[block].names[expr] = name;
}

void FunctionText::bind(Expr expr, const std::string& name, const std::string& value) {
  declare(blocks_.size() - 1, expr, name, value);
}

size_t FunctionText::blockNaming(Expr expr) const {
  return std::ranges::find_if(blocks_,
                              [&](const Block& block) { return block.names.contains(expr); }) -
         blocks_.begin();
}

std::string FunctionText::index(Expr expr) {
  if (const size_t block = blockNaming(expr); block < blocks_.size()) {
    return blocks_[block].names[expr];
  }
  std::string text = spell(expr);
  if (expr.kind() != ExprKind::FloorDiv && expr.kind() != ExprKind::Mod) return text;
  size_t block = 0;
  for (Expr symbol : expr.symbols()) block = std::max(block, blockNaming(symbol));
  if (block == blocks_.size()) return text;  // It varies by lane, within the statement.
  std::string name = fmt::format("x{}", names_++);
  declare(block, expr, name, text);
  return name;
}

std::string FunctionText::number(int64_t value) const {
  return std::to_string(value) + (wide_ ? "LL" : "");
}

std::string FunctionText::factor(Expr expr) {
  const bool isBare = expr.kind() != ExprKind::NonNegative && expr.kind() != ExprKind::All &&
                      expr.kind() != ExprKind::Sum;
  return isBare ? index(expr) : "(" + index(expr) + ")";
}

/// The terms of a sum that have one sign, without that sign.
std::vector<std::string> FunctionText::terms(Expr sum, int sign) {
  std::vector<std::string> texts;
  if (sum.kind() != ExprKind::Sum) {
    if (sign > 0) texts.push_back(factor(sum));
    return texts;
  }
  for (size_t i = 0; i < sum.operands().size(); ++i) {
    if (const int64_t scale = sum.coefficients()[i] * sign; scale > 0) {
      texts.push_back(factor(sum.operands()[i]) + (scale == 1 ? "" : " * " + number(scale)));
    }
  }
  if (sum.offset() * sign > 0) texts.push_back(number(sum.offset() * sign));
  return texts;
}

std::string FunctionText::side(Expr sum, int sign) {
  const std::vector<std::string> texts = terms(sum, sign);
  return texts.empty() ? number(0) : fmt::format("{}", fmt::join(texts, " + "));
}

std::string FunctionText::spell(Expr expr) {
  const std::vector<Expr>& operands = expr.operands();
  std::vector<std::string> parts;
  const auto joined = [&](std::string_view separator) {
    return fmt::format("{}", fmt::join(parts, separator));
  };
  const auto call = [&](std::string_view function) {
    for (Expr operand : operands) {
      parts.push_back(wide_ ? "Index(" + index(operand) + ")" : index(operand));
    }
    return fmt::format("{}({})", function, joined(", "));
  };
  switch (expr.kind()) {
    case ExprKind::Symbol:
      return nameOf(expr);
    case ExprKind::Sum:
      if (expr.isConstant()) return number(expr.value());
      parts = {side(expr, 1)};
      for (std::string& term : terms(expr, -1)) parts.push_back(std::move(term));
      return joined(" - ");
    case ExprKind::Product:
      for (Expr operand : operands) parts.push_back(factor(operand));
      return joined(" * ");
    case ExprKind::FloorDiv:
      return call(operands[0].bounds().min >= 0 ? "udiv" : "floorDiv<Index>");
    case ExprKind::Mod:
      return call(operands[0].bounds().min >= 0 ? "urem" : "floorMod<Index>");
    case ExprKind::Min:
      return call("minimum<Index>");
    case ExprKind::Max:
      return call("maximum<Index>");
    case ExprKind::NonNegative:
      parts = {side(operands[0], -1), side(operands[0], 1)};
      return joined(" <= ");
    case ExprKind::All:
      for (Expr operand : operands) parts.push_back(index(operand));
      return joined(" && ");
  }
  internalError("unknown kind of expression");
}

}  // namespace salicon::cuda
