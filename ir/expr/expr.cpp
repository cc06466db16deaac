#include "ir/expr/expr.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <tuple>
#include <unordered_set>

#include "ir/expr/expr_node.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

__extension__ using Wide = __int128;

int64_t saturate(Wide value) {
  using Limits = std::numeric_limits<int64_t>;
  return static_cast<int64_t>(std::clamp<Wide>(value, Limits::min(), Limits::max()));
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] = std::minmax(
      {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return {saturate(low), saturate(high)};
}

Interval divide(Interval dividend, Interval divisor) {
  const int64_t least = std::max<int64_t>(divisor.min, 1);
  const int64_t most = std::max<int64_t>(divisor.max, 1);
  return {floorDivide(dividend.min, dividend.min < 0 ? least : most),
          floorDivide(dividend.max, dividend.max < 0 ? most : least)};
}

/// `of(i)` gives the bounds of operand `i`.
Interval boundsOf(const ExprNode& node, const auto& of) {
  switch (node.kind) {
    case ExprKind::Symbol:
      return node.bounds;
    case ExprKind::Sum: {
      Wide low = node.offset;
      Wide high = node.offset;
      for (size_t i = 0; i < node.operands.size(); ++i) {
        const Interval term = multiply(of(i), {node.coefficients[i], node.coefficients[i]});
        low += term.min;
        high += term.max;
      }
      return {saturate(low), saturate(high)};
    }
    case ExprKind::Product:
    case ExprKind::All: {
      Interval product{1, 1};
      for (size_t i = 0; i < node.operands.size(); ++i) product = multiply(product, of(i));
      return product;
    }
    case ExprKind::FloorDiv:
      return divide(of(0), of(1));
    case ExprKind::Mod: {
      const int64_t most = std::max<int64_t>(of(1).max, 1) - 1;
      return {0, of(0).min >= 0 ? std::min(most, of(0).max) : most};
    }
    case ExprKind::Min:
      return {std::min(of(0).min, of(1).min), std::min(of(0).max, of(1).max)};
    case ExprKind::Max:
      return {std::max(of(0).min, of(1).min), std::max(of(0).max, of(1).max)};
    case ExprKind::NonNegative:
      return {of(0).min >= 0 ? 1 : 0, of(0).max >= 0 ? 1 : 0};
  }
  internalError("unknown kind of expression");
}

struct SameStructure {
  bool operator()(const ExprNode& a, const ExprNode& b) const {
    return std::tie(a.kind, a.offset, a.operands, a.coefficients, a.name, a.bounds.min,
                    a.bounds.max) == std::tie(b.kind, b.offset, b.operands, b.coefficients, b.name,
                                              b.bounds.min, b.bounds.max);
  }
};

std::string factorToString(Expr expr) {
  const bool bare = expr.isConstant() || expr.kind() == ExprKind::Symbol ||
                    expr.kind() == ExprKind::Min || expr.kind() == ExprKind::Max;
  return bare ? toString(expr) : "(" + toString(expr) + ")";
}

std::string sumToString(Expr sum) {
  std::string text;
  const auto append = [&](int64_t sign, const std::string& magnitude) {
    if (text.empty()) {
      text = (sign < 0 ? "-" : "") + magnitude;
    } else {
      text += (sign < 0 ? " - " : " + ") + magnitude;
    }
  };
  const auto digits = [](int64_t value) { return std::to_string(value).substr(value < 0 ? 1 : 0); };
  for (size_t i = 0; i < sum.operands().size(); ++i) {
    const Expr term = sum.operands()[i];
    const int64_t coefficient = sum.coefficients()[i];
    const std::string scale = digits(coefficient) == "1" ? "" : digits(coefficient) + "*";
    append(coefficient,
           scale + (term.kind() == ExprKind::Product ? toString(term) : factorToString(term)));
  }
  if (sum.offset() != 0 || text.empty()) append(sum.offset(), digits(sum.offset()));
  return text;
}

}  // namespace

struct ExprTable::Hash {
  size_t operator()(const ExprNode& node) const {
    size_t hash = std::hash<std::string>{}(node.name) + static_cast<size_t>(node.kind);
    const auto mix = [&](size_t value) { hash = (hash ^ value) * 0x100000001B3U; };
    mix(node.offset);
    for (Expr operand : node.operands) mix(std::hash<const ExprNode*>{}(operand.node_));
    for (int64_t coefficient : node.coefficients) mix(coefficient);
    return hash;
  }
};

Expr ExprTable::intern(ExprNode node) {
  static std::mutex mutex;
  // Never destroyed, so that an Expr with static storage stays valid.
  static auto& nodes = *new std::unordered_set<ExprNode, Hash, SameStructure>;

  node.bounds = boundsOf(node, [&](size_t i) { return node.operands[i].bounds(); });
  const std::lock_guard lock(mutex);
  const auto [position, isNew] = nodes.insert(std::move(node));
  const Expr expr(&*position, Expr::Interned{});
  if (isNew) {
    // The symbols take no part in hashing or equality.
    auto& symbols = const_cast<ExprNode&>(*position).symbols;
    if (expr.kind() == ExprKind::Symbol) symbols.push_back(expr);
    for (Expr operand : expr.operands()) {
      for (Expr symbol : operand.symbols()) {
        if (!expr.dependsOn(symbol)) symbols.push_back(symbol);
      }
    }
  }
  return expr;
}

Expr::Expr(int64_t value) : node_(ExprTable::intern({.offset = value}).node_) {}

Expr Expr::symbol(const std::string& name, Interval bounds) {
  expect(bounds.min <= bounds.max, "a symbol has empty bounds");
  return ExprTable::intern({.kind = ExprKind::Symbol, .name = name, .bounds = bounds});
}

ExprKind Expr::kind() const { return node_->kind; }
Interval Expr::bounds() const { return node_->bounds; }
const std::string& Expr::name() const { return node_->name; }
const std::vector<Expr>& Expr::operands() const { return node_->operands; }
const std::vector<int64_t>& Expr::coefficients() const { return node_->coefficients; }
int64_t Expr::offset() const { return node_->offset; }
const std::vector<Expr>& Expr::symbols() const { return node_->symbols; }

std::optional<int64_t> Expr::constant() const {
  return isConstant() ? std::optional(offset()) : std::nullopt;
}

int64_t Expr::value() const {
  if (!isConstant()) internalError(toString(*this) + " is not a constant");
  return offset();
}

bool Expr::dependsOn(Expr symbol) const {
  return std::ranges::find(symbols(), symbol) != symbols().end();
}

bool Expr::Order::operator()(Expr lhs, Expr rhs) const {
  if (lhs == rhs) return false;
  const auto key = [](const ExprNode& node) {
    return std::tie(node.kind, node.name, node.offset, node.coefficients, node.bounds.min,
                    node.bounds.max);
  };
  if (key(*lhs.node_) != key(*rhs.node_)) return key(*lhs.node_) < key(*rhs.node_);
  return std::ranges::lexicographical_compare(lhs.operands(), rhs.operands(), *this);
}

Interval boundsWhere(Expr expr, const std::function<Interval(Expr symbol)>& bounds) {
  if (expr.kind() == ExprKind::Symbol) return bounds(expr);
  std::vector<Interval> operands;
  operands.reserve(expr.operands().size());
  for (Expr operand : expr.operands()) operands.push_back(boundsWhere(operand, bounds));
  return boundsOf(ExprTable::nodeOf(expr), [&](size_t i) { return operands[i]; });
}

std::string toString(Expr expr) {
  const auto& operands = expr.operands();
  const auto join = [&](std::string_view separator, auto print) {
    std::string text = print(operands[0]);
    for (size_t i = 1; i < operands.size(); ++i) text.append(separator).append(print(operands[i]));
    return text;
  };
  const auto plain = [](Expr operand) { return toString(operand); };
  switch (expr.kind()) {
    case ExprKind::Symbol:
      return expr.name();
    case ExprKind::Sum:
      return sumToString(expr);
    case ExprKind::Product:
      return join("*", factorToString);
    case ExprKind::FloorDiv:
      return join("/", factorToString);
    case ExprKind::Mod:
      return join("%", factorToString);
    case ExprKind::Min:
      return "min(" + join(", ", plain) + ")";
    case ExprKind::Max:
      return "max(" + join(", ", plain) + ")";
    case ExprKind::NonNegative:
      return toString(operands[0]) + " >= 0";
    case ExprKind::All:
      return join(" and ", plain);
  }
  internalError("unknown kind of expression");
}

}  // namespace salicon
