#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "tools/gpusim/builder/builder.h"
#include "tools/gpusim/ptx/syntax.h"

namespace salicon::gpusim {

struct VariableSymbol {
  const ptx::Variable* declaration;
  Space space;           ///< Where it lives: a device function's parameters are local.
  uint64_t address = 0;  ///< Shared variables get theirs from the Builder.
};

struct Register {
  RowIndex row;
  Type type;

  static uint32_t rowsFor(Type type) { return type.isWide() ? 2 : 1; }
  Value value() const { return {row, type.isWide() ? row + 1 : kNoRow}; }
};

/// `%r<100>`: numbered registers in consecutive rows.
struct RegisterRange {
  Register first;
  uint32_t count;
};

/// The names that one scope declares.
struct Symbols {
  template <typename T>
  using Table = std::unordered_map<std::string_view, T>;

  const Symbols* outer = nullptr;
  Table<Register> registers;
  Table<RegisterRange> ranges;
  Table<VariableSymbol> variables;
  Table<Label> labels;
  Table<const ptx::Statement*> branchTargets;
  Table<const ptx::Function*> functions;

  /// The innermost entry for `name` in one of the tables, or null.
  template <typename T>
  const T* find(Table<T> Symbols::* table, std::string_view name) const {
    for (const Symbols* scope = this; scope; scope = scope->outer) {
      const auto entry = (scope->*table).find(name);
      if (entry != (scope->*table).end()) return &entry->second;
    }
    return nullptr;
  }
};

}  // namespace salicon::gpusim
