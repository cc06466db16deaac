#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tools/gpusim/builder/builder.h"
#include "tools/gpusim/builder/symbols.h"
#include "tools/gpusim/ptx/syntax.h"

namespace salicon::gpusim {

struct Address {
  Value base;  ///< Always wide.
  int64_t offset;
  Space space;
};

/// One PTX instruction as it is decoded. Its decoder takes each modifier that it understands, and
/// any that is left over refuses the instruction: none is ever ignored by accident.
class Operation {
 public:
  Operation(const ptx::Statement& statement, const Symbols& symbols, Builder& builder);

  std::string_view name() const { return name_; }
  Builder& builder() const { return builder_; }

  bool take(std::string_view modifier);
  void require(std::string_view modifier);
  /// The position in `modifiers` of the one that is present.
  std::optional<size_t> takeOneOf(std::initializer_list<std::string_view> modifiers);
  size_t requireOneOf(std::initializer_list<std::string_view> modifiers);
  /// The first type that has not been taken yet.
  Type takeType();
  Space takeSpace();
  /// Drops the modifiers that change only how memory is cached.
  void takeMemoryHints();
  bool hasFloatType() const;
  void checkAllTaken() const;

  size_t operandCount() const { return statement_.operands.size(); }
  const ptx::Operand& operand(size_t index) const;
  /// The elements of a list, or else the operand alone.
  std::span<const ptx::Operand> elements(size_t index) const;
  bool isPredicate(size_t index) const;
  uint64_t literal(size_t index) const;

  /// A register, special register, literal or variable's address. Wide if and only if `type` is.
  Value read(const ptx::Operand& operand, Type type);
  Value read(size_t index, Type type) { return read(operand(index), type); }
  Address address(size_t index, Space space);

  /// The rows of a destination register, which may be wider than `type` but not narrower.
  Value destination(const ptx::Operand& operand, Type type);
  /// Stores a result, extending it by its type if the register has 64 bits and it has not.
  void write(const ptx::Operand& operand, Type type, Value value);
  void write(Type type, Value value) { write(operand(0), type, value); }

  Value compute(const Lanewise& function, std::initializer_list<Value> inputs) {
    return builder_.compute(function, inputs);
  }
  Value constant(uint32_t bits) { return builder_.constant(bits); }

 private:
  std::optional<Register> findRegister(std::string_view name) const;
  Value readName(std::string_view name);

  const ptx::Statement& statement_;
  const Symbols& symbols_;
  Builder& builder_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
};

/// Refuses the instruction being decoded. The loader adds which instruction, and where.
[[noreturn]] void refuse(std::string_view reason);

}  // namespace salicon::gpusim
