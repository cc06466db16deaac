#pragma once

#include <string>
#include <vector>

#include "ir/expr/expr.h"

// What expr.cpp, which stores expressions, shares with expr_simplify.cpp, which builds them.
namespace salicon {

struct ExprNode {
  ExprKind kind = ExprKind::Sum;
  std::vector<Expr> operands;
  std::vector<int64_t> coefficients;
  int64_t offset = 0;
  std::string name;
  /// Given for a symbol. The table derives it for the other kinds, and the symbols too.
  Interval bounds;
  std::vector<Expr> symbols;
};

class ExprTable {
 public:
  /// The one expression with this structure, taken as it is.
  static Expr intern(ExprNode node);
  static const ExprNode& nodeOf(Expr expr) { return *expr.node_; }

 private:
  struct Hash;
};

/// Division that rounds towards minus infinity, by a positive divisor.
inline int64_t floorDivide(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

}  // namespace salicon
