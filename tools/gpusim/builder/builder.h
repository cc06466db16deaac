#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <unordered_map>
#include <vector>

#include "tools/gpusim/ptx/syntax.h"
#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {

/// The rows that hold a value. Only a 64-bit value has a high one.
struct Value {
  RowIndex low = kNoRow;
  RowIndex high = kNoRow;

  bool isWide() const { return high != kNoRow; }
  Value lowHalf() const { return {low}; }
  bool operator==(const Value&) const = default;
};

/// A handler that maps inputs to one result, lane by lane. lanewise.h makes these.
struct Lanewise {
  Handler handler;
  uint8_t arity;
  uint8_t wideInputs;  ///< One bit for each input.
  bool wideResult;
};

using Label = uint32_t;

/// Collects one kernel's instructions, over as many rows as it likes.
class Builder {
 public:
  explicit Builder(Kernel& kernel) : kernel_(kernel) {}

  /// The steps that follow are those of the PTX instruction on `line`.
  void startInstruction(uint32_t line, bool isOperation) {
    line_ = line;
    isOperation_ = isOperation;
    isFirstStep_ = true;
  }

  RowIndex newRows(uint32_t count);
  Value constant(uint32_t bits);
  Value wideConstant(uint64_t bits) { return {constant(bits).low, constant(bits >> 32).low}; }
  Value special(Special special);
  Value carryFlag();

  /// Places a shared variable when it is first used, so that a kernel pays only for its own.
  Value sharedAddress(const ptx::Variable& variable);

  /// The reference lasts until the next instruction is added.
  Instruction& emit(Handler handler, std::span<const RowIndex> outputs = {},
                    std::span<const RowIndex> inputs = {});
  Kernel& kernel() { return kernel_; }
  Instruction& last() { return kernel_.code.back(); }

  /// Applies `function`, giving a new value.
  Value compute(const Lanewise& function, std::span<const Value> inputs);
  Value compute(const Lanewise& function, std::initializer_list<Value> inputs) {
    return compute(function, std::span(inputs));
  }

  /// Stores `value` in `target`. A value that was just computed is computed there instead, and
  /// must not be used again.
  void assign(Value target, Value value);

  Label newLabel();
  void place(Label label);
  void jump(Label label);
  void branch(Value predicate, bool when, Label label);
  void exit();

  /// Ends the code, and turns labels into positions.
  void finish();

 private:
  Kernel& kernel_;
  uint32_t line_ = 0;
  bool isFirstStep_ = false;
  bool isOperation_ = false;
  RowIndex carryFlag_ = kNoRow;
  Value justComputed_;
  uint32_t dynamicSharedAlignment_ = 1;
  std::vector<uint32_t> labels_;
  std::unordered_map<uint32_t, RowIndex> constants_;
  std::unordered_map<const ptx::Variable*, uint32_t> sharedOffsets_;
};

/// The rows of an instruction that has a varying number of them.
struct RowList : std::vector<RowIndex> {
  RowList() = default;
  RowList(std::initializer_list<Value> values) {
    for (const Value value : values) append(value);
  }
  void append(Value value) {
    push_back(value.low);
    if (value.isWide()) push_back(value.high);
  }
};

}  // namespace salicon::gpusim
