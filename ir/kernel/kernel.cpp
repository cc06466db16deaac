#include "ir/kernel/kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/support/overloaded.h"

namespace salicon::kernel {

Expr lane(int lanes) { return lanes == 1 ? Expr(0) : Expr::symbol("%lane", {0, lanes - 1}); }

bool isAlignedRun(const Address& address, int lanes, int64_t alignment) {
  return strideOf(address.offset, lane(lanes)) == 1 && !address.mask.dependsOn(lane(lanes)) &&
         isMultipleOf(address.offset - lane(lanes), alignment);
}

std::vector<Expr> dimensionsOf(const Kernel& kernel) {
  std::vector<Expr> symbols;
  for (const Parameter& parameter : kernel.parameters) {
    if (const auto* dimension = std::get_if<DimensionParameter>(&parameter))
      symbols.push_back(dimension->symbol);
  }
  return symbols;
}

void takeDimensions(Kernel& kernel, const std::vector<Expr>& symbols) {
  auto used = symbolsUsedIn(kernel.body);
  for (const TensorMap& map : kernel.tensorMaps) {
    for (const Shape& exprs : {Shape{map.start}, map.extents, map.strides}) {
      for (Expr expr : exprs) used.insert(expr.symbols().begin(), expr.symbols().end());
    }
  }
  std::erase_if(kernel.parameters,
                [](const Parameter& it) { return std::holds_alternative<DimensionParameter>(it); });
  for (Expr symbol : symbols) {
    if (used.contains(symbol)) kernel.parameters.emplace_back(DimensionParameter{symbol});
  }
}

int lastValueId(const Kernel& kernel) {
  int last = 0;
  forEachStatement(kernel.body, [&](const Statement& it) { last = std::max(last, it.result.id); });
  return last;
}

void forEachStatement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    forEachStatement(statement.body, visit);
  }
}

std::vector<Address> addressesOf(const Statement& statement) {
  std::vector<Address> addresses;
  forEachAddress(statement, [&](const Address& address) { addresses.push_back(address); });
  return addresses;
}

std::vector<Expr> expressionsOf(const Statement& statement) {
  std::vector<Expr> exprs;
  std::visit(Overloaded{[&](const Index& index) { exprs = {index.expr}; },
                        [&](const Bind& bind) { exprs = {bind.expr}; },
                        [&](const Loop& loop) { exprs = {loop.extent}; },
                        [&](const If& branch) { exprs = {branch.condition}; },
                        [&](const Break& exit) { exprs = {exit.condition}; },
                        [&](const Barrier& barrier) { exprs = {barrier.id}; },
                        [&](const Arrive& arrive) { exprs = {arrive.blocks, arrive.barrier.id}; },
                        [&](const WarpgroupMultiply& multiply) { exprs = {multiply.accumulates}; },
                        [&](const Intrinsic& call) { exprs = call.indices; }, [](const auto&) {}},
             statement.instruction);
  for (const Address& address : addressesOf(statement)) {
    exprs.insert(exprs.end(), {address.offset, address.mask});
  }
  return exprs;
}

std::set<Expr, Expr::Order> symbolsUsedIn(const Block& block) {
  std::set<Expr, Expr::Order> symbols;
  forEachStatement(block, [&](const Statement& statement) {
    for (Expr expr : expressionsOf(statement)) {
      symbols.insert(expr.symbols().begin(), expr.symbols().end());
    }
  });
  return symbols;
}

bool fitsInt32(Expr expr) {
  const auto magnitude = [](Expr of) {
    return std::max(-static_cast<double>(of.bounds().min), static_cast<double>(of.bounds().max));
  };
  double largest = magnitude(expr);
  if (expr.kind() == ExprKind::Sum) {
    // The terms may be added in any order.
    largest = std::abs(static_cast<double>(expr.offset()));
    for (size_t i = 0; i < expr.operands().size(); ++i) {
      largest +=
          std::abs(static_cast<double>(expr.coefficients()[i])) * magnitude(expr.operands()[i]);
    }
  }
  return largest <= std::numeric_limits<int32_t>::max() &&
         std::ranges::all_of(expr.operands(), fitsInt32);
}

}  // namespace salicon::kernel
