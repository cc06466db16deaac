#include <algorithm>
#include <set>

#include "ir/kernel/kernel.h"
#include "ir/support/error.h"

namespace salicon::kernel {
namespace {

struct Scope {
  std::set<int> values;
  std::set<Expr, Expr::Order> symbols;
};

void verifyCompute(const Statement& statement) {
  const Opcode opcode = statement.as<Compute>()->opcode;
  const OpcodeInfo& info = infoOf(opcode);
  expect(std::ssize(statement.operands) == info.arity, "wrong number of operands");
  const DType dtype = statement.operands.back().dtype;
  const DType result = statement.result.dtype;
  for (size_t i = 0; i < statement.operands.size(); ++i) {
    const SsaValue& operand = statement.operands[i];
    expect(operand.lanes == statement.result.lanes, "operands differ in lanes");
    expect(operand.dtype == (opcode == Opcode::Select && i == 0 ? DType::Bool : dtype),
           "operands differ in type");
  }
  if (opcode == Opcode::Cast) {
    expect((!isNarrowFloat(dtype) || result == DType::F32) &&
               (!isNarrowFloat(result) || dtype == DType::F32),
           "a narrow float is cast other than through F32");
  } else if (opcode == Opcode::Bitcast) {
    expect(bytesOf(dtype) == bytesOf(result), "a bitcast changes the size of an element");
  } else {
    expect(contains(info.domain, dtype) && !isNarrowFloat(dtype), "an opcode has a wrong type");
  }
}

void verifyBlock(const Kernel& kernel, const Block& block, Scope scope) {
  for (const Statement& statement : block) {
    for (const SsaValue& operand : statement.operands) {
      expect(scope.values.contains(operand.id), "a value is used out of its scope");
    }
    for (Expr expr : expressionsOf(statement)) {
      for (Expr symbol : expr.symbols()) {
        if (!scope.symbols.contains(symbol) && symbol != lane(statement.lanes())) {
          internalError("nothing binds " + symbol.name());
        }
      }
    }
    if (statement.as<Compute>()) verifyCompute(statement);
    if (const auto* store = statement.as<Store>()) {
      expect(kernel.arrays.at(store->address.array).dtype == statement.operands.at(0).dtype,
             "a stored value differs in type from its array");
    }
    if (!statement.body.empty()) {
      Scope inner = scope;
      if (const auto* loop = statement.as<Loop>()) inner.symbols.insert(loop->index);
      verifyBlock(kernel, statement.body, std::move(inner));
    }
    if (const auto* bind = statement.as<Bind>()) scope.symbols.insert(bind->symbol);
    scope.values.insert(statement.result.id);
  }
}

}  // namespace

void verify(const Kernel& kernel) {
  Scope scope;
  scope.symbols = {kernel.taskIndex, kernel.threadIndex};
  for (Expr dimension : dimensionsOf(kernel)) scope.symbols.insert(dimension);
  verifyBlock(kernel, kernel.body, std::move(scope));
}

}  // namespace salicon::kernel
