#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace salicon {

/// Inclusive bounds. They saturate at the limits of int64_t.
struct Interval {
  int64_t min = 0;
  int64_t max = 0;
};

enum class ExprKind : uint8_t {
  Symbol,
  Sum,       ///< offset() + coefficients()[i] * operands()[i]. With no operands, a constant.
  Product,   ///< Of two or more operands, none a Sum.
  FloorDiv,  ///< Rounds towards minus infinity. The divisor is positive.
  Mod,       ///< The remainder of FloorDiv, so never negative.
  Min,
  Max,
  NonNegative,  ///< 1 if its operand is at least 0, else 0. Every comparison takes this form.
  All,          ///< 1 if all its operands, which are conditions, hold.
};

struct ExprNode;

/// An integer expression: a dimension, an index, a loop bound, or a condition (0 or 1).
///
/// Expressions are simplified as they are built and then interned, so `==` compares two pointers
/// and means "provably equal". For `i` in 0..7, `floorDiv(8 * n + i, 8) == n`.
class Expr {
 public:
  Expr(int64_t value = 0);  // NOLINT(google-explicit-constructor): a constant is an expression.

  /// Symbols with the same name and bounds are the same symbol.
  static Expr symbol(const std::string& name, Interval bounds);

  ExprKind kind() const;
  Interval bounds() const;
  const std::string& name() const;
  const std::vector<Expr>& operands() const;
  const std::vector<int64_t>& coefficients() const;
  int64_t offset() const;

  bool isConstant() const { return kind() == ExprKind::Sum && operands().empty(); }
  std::optional<int64_t> constant() const;
  /// The value of an expression that is known to be constant.
  int64_t value() const;

  /// The symbols that it mentions, each once.
  const std::vector<Expr>& symbols() const;
  bool dependsOn(Expr symbol) const;

  bool operator==(const Expr&) const = default;

  /// An order for containers that depends on structure alone, so that output is reproducible.
  struct Order {
    bool operator()(Expr lhs, Expr rhs) const;
  };

 private:
  friend class ExprTable;
  struct Interned {};
  Expr(const ExprNode* node, Interned) : node_(node) {}

  const ExprNode* node_;
};

Expr operator+(Expr lhs, Expr rhs);
Expr operator-(Expr lhs, Expr rhs);
Expr operator-(Expr operand);
Expr operator*(Expr lhs, Expr rhs);
Expr floorDiv(Expr dividend, Expr divisor);
Expr ceilDiv(Expr dividend, Expr divisor);
Expr mod(Expr dividend, Expr divisor);
Expr min(Expr lhs, Expr rhs);
Expr max(Expr lhs, Expr rhs);

Expr less(Expr lhs, Expr rhs);
Expr lessEqual(Expr lhs, Expr rhs);
Expr equal(Expr lhs, Expr rhs);
Expr both(Expr lhs, Expr rhs);
Expr negate(Expr condition);
Expr select(Expr condition, Expr ifTrue, Expr ifFalse);

/// The condition that always holds.
inline Expr always() { return 1; }

/// Rebuilds `expr` with each symbol replaced by what `replace` returns for it.
Expr substitute(Expr expr, const std::function<Expr(Expr symbol)>& replace);
Expr substitute(Expr expr, Expr symbol, Expr replacement);

/// The bounds of `expr` where each symbol keeps to what `bounds` returns for it.
Interval boundsWhere(Expr expr, const std::function<Interval(Expr symbol)>& bounds);

/// `s`, if `expr` is `base + s * symbol` and `base` does not mention the symbol.
std::optional<int64_t> strideOf(Expr expr, Expr symbol);

/// Whether `expr` is provably a multiple of `factor`.
bool isMultipleOf(Expr expr, int64_t factor);

std::string toString(Expr expr);

}  // namespace salicon
