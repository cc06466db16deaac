#include "ir/graph/text/expr_parser.h"

#include <algorithm>
#include <array>

namespace salicon::text {
namespace {

struct Infix {
  std::string_view token;
  int precedence;
  Expr (*apply)(Expr, Expr);
};

/// A token comes before its own prefixes.
constexpr std::array kInfixes = std::to_array<Infix>({
    {"and", 0, both},
    {"<=", 1, lessEqual},
    {"<", 1, less},
    {"==", 1, equal},
    {">=", 1, [](Expr lhs, Expr rhs) {
  return lessEqual(rhs, lhs); }},
    {">", 1, [](Expr lhs, Expr rhs) {
  return less(rhs, lhs); }},
    {"+", 2, operator+},
    {"-", 2, operator-},
    {"*", 3, operator*},
    {"/", 3, floorDiv},
    {"%", 3, mod},
});

Expr parseAtom(Scanner& in, const Symbols& symbols) {
  if (in.accept("-")) return -parseAtom(in, symbols);
  if (in.seesDigit()) return in.number<int64_t>();
  const bool isMin = in.accept("min");
  if (isMin || in.accept("max") || in.sees("(")) {
    in.require("(");
    Expr result = parseExpr(in, symbols);
    while (in.accept(",")) result = (isMin ? min : max)(result, parseExpr(in, symbols));
    in.require(")");
    return result;
  }
  const std::string label = in.word();
  if (!symbols.contains(label)) in.fail("no symbol is declared as " + label);
  return symbols.at(label);
}

Expr parseFrom(int precedence, Scanner& in, const Symbols& symbols) {
  Expr result = parseAtom(in, symbols);
  while (true) {
    const auto* infix =
        std::ranges::find_if(kInfixes, [&](const Infix& each) { return in.sees(each.token); });
    if (infix == kInfixes.end() || infix->precedence < precedence) return result;
    in.require(infix->token);
    const Expr operand = parseFrom(infix->precedence + 1, in, symbols);
    if ((infix->token == "/" || infix->token == "%") && operand.bounds().max <= 0)
      in.fail("a divisor must be positive");
    result = infix->apply(result, operand);
  }
}

}  // namespace

Expr parseExpr(Scanner& in, const Symbols& symbols) { return parseFrom(0, in, symbols); }

}  // namespace salicon::text
