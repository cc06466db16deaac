// Dead-code elimination. Statements start out dead, and come alive if they have an effect outside
// the kernel or feed a live one. So an accumulator that only feeds itself goes too.
#include <algorithm>
#include <ranges>
#include <set>

#include "ir/kernel/kernel.h"

namespace salicon::kernel {
namespace {

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) {
    for (ArrayId id = 0; const Array& array : kernel.arrays) {
      if (array.space == Space::Global) arrays_.insert(id);
      ++id;
    }
    // In a loop, a load can make a later store live.
    for (size_t before = SIZE_MAX; before != arrays_.size();) {
      before = arrays_.size();
      mark(kernel.body);
    }
  }

  bool isLive(ArrayId array) const { return arrays_.contains(array); }

  bool isLive(const Statement& statement) const {
    if (statement.as<Loop>() || statement.as<If>()) {
      return std::ranges::any_of(statement.body, [&](const Statement& s) { return isLive(s); });
    }
    if (const auto* store = statement.as<Store>()) return isLive(store->address.array);
    if (const auto* copy = statement.as<AsyncCopy>()) return isLive(copy->to.array);
    if (const auto* bind = statement.as<Bind>()) return symbols_.contains(bind->symbol);
    return statement.result.id < 0 || statement.as<Arrive>() || statement.as<AtomicAdd>() ||
           values_.contains(statement.result.id);
  }

 private:
  void mark(const Block& block) {
    for (const Statement& statement : block | std::views::reverse) {
      mark(statement.body);
      if (!isLive(statement)) continue;
      for (const SsaValue& operand : statement.operands) values_.insert(operand.id);
      for (const Address& address : addressesOf(statement)) arrays_.insert(address.array);
      for (Expr expr : expressionsOf(statement)) {
        symbols_.insert(expr.symbols().begin(), expr.symbols().end());
      }
    }
  }

  std::set<int> values_;
  std::set<ArrayId> arrays_;
  std::set<Expr, Expr::Order> symbols_;
};

void dropDeadStatements(Block& block, const Liveness& liveness) {
  std::erase_if(block, [&](const Statement& statement) { return !liveness.isLive(statement); });
  for (Statement& statement : block) dropDeadStatements(statement.body, liveness);
}

void renumberArrays(Block& block, const std::vector<ArrayId>& newIds) {
  for (Statement& statement : block) {
    forEachAddress(statement, [&](Address& address) { address.array = newIds[address.array]; });
    renumberArrays(statement.body, newIds);
  }
}

}  // namespace

void eliminateDeadCode(Kernel& kernel) {
  const Liveness liveness(kernel);
  dropDeadStatements(kernel.body, liveness);

  std::vector<Array> arrays;
  std::vector<ArrayId> newIds;
  for (ArrayId id = 0; Array & array : kernel.arrays) {
    newIds.push_back(static_cast<ArrayId>(arrays.size()));
    if (liveness.isLive(id++)) arrays.push_back(std::move(array));
  }
  kernel.arrays = std::move(arrays);
  renumberArrays(kernel.body, newIds);
}

}  // namespace salicon::kernel
