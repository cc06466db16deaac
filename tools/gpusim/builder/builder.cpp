#include "tools/gpusim/builder/builder.h"

#include <algorithm>
#include <utility>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/error.h"

namespace salicon::gpusim {

RowIndex Builder::newRows(uint32_t count) {
  kernel_.rowCount += count;
  return kernel_.rowCount - count;
}

Value Builder::constant(uint32_t bits) {
  const auto [entry, isNew] = constants_.try_emplace(bits);
  if (isNew) {
    entry->second = newRows(1);
    kernel_.constants.emplace_back(entry->second, bits);
  }
  return {entry->second};
}

Value Builder::special(Special special) {
  for (const auto& [row, known] : kernel_.specials) {
    if (known == special) return {row};
  }
  return {kernel_.specials.emplace_back(newRows(1), special).first};
}

Value Builder::carryFlag() {
  if (carryFlag_ == kNoRow) carryFlag_ = newRows(1);
  return {carryFlag_};
}

Value Builder::sharedAddress(const ptx::Variable& variable) {
  if (variable.bytes == 0) {
    dynamicSharedAlignment_ = std::max(dynamicSharedAlignment_, variable.alignment);
    return {special(Special::DynamicSharedStart).low, constant(0).low};
  }
  const auto [entry, isNew] = sharedOffsets_.try_emplace(&variable);
  if (isNew) {
    entry->second = roundUp(kernel_.staticSharedBytes, variable.alignment);
    kernel_.staticSharedBytes = entry->second + variable.bytes;
  }
  return wideConstant(entry->second);
}

Instruction& Builder::emit(Handler handler, std::span<const RowIndex> outputs,
                           std::span<const RowIndex> inputs) {
  if (outputs.size() + inputs.size() > Instruction::kMaxRows) {
    fail(CUDA_ERROR_INVALID_PTX, "it has too many operands");
  }
  Instruction& instruction = kernel_.code.emplace_back();
  instruction.handler = handler;
  instruction.line = line_;
  instruction.issues = std::exchange(isFirstStep_, false) ? 1 : 0;
  instruction.operations = isOperation_ ? instruction.issues : 0;
  instruction.outputCount = outputs.size();
  instruction.inputCount = inputs.size();
  std::ranges::copy(inputs, std::ranges::copy(outputs, instruction.rows.begin()).out);
  justComputed_ = {};
  return instruction;
}

Value Builder::compute(const Lanewise& function, std::span<const Value> inputs) {
  std::array<RowIndex, Instruction::kMaxRows> rows{};
  size_t count = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    rows[count++] = inputs[index].low;
    if ((function.wideInputs >> index & 1) == 0) continue;
    if (!inputs[index].isWide()) fail(CUDA_ERROR_INVALID_PTX, "an operand is not 64 bits wide");
    rows[count++] = inputs[index].high;
  }
  const std::array outputs{newRows(1), function.wideResult ? newRows(1) : kNoRow};
  emit(function.handler, std::span(outputs).first(function.wideResult ? 2 : 1),
       std::span(rows).first(count));
  justComputed_ = {outputs[0], outputs[1]};
  return justComputed_;
}

void Builder::assign(Value target, Value value) {
  if (value == justComputed_ && value.isWide() == target.isWide()) {
    last().rows[0] = target.low;
    if (target.isWide()) last().rows[1] = target.high;
    justComputed_ = {};
    return;
  }
  const Handler copy = lanewise([](uint32_t bits) { return bits; }).handler;
  emit(copy, {&target.low, 1}, {&value.low, 1}).isMove = true;
  if (target.isWide()) emit(copy, {&target.high, 1}, {&value.high, 1}).isMove = true;
}

Label Builder::newLabel() {
  labels_.push_back(0);
  return labels_.size() - 1;
}

void Builder::place(Label label) { labels_[label] = kernel_.code.size(); }

void Builder::jump(Label label) {
  Instruction& instruction = emit(nullptr);
  instruction.kind = Instruction::Jump;
  instruction.immediate = label;
}

void Builder::branch(Value predicate, bool when, Label label) {
  jump(label);
  last().kind = Instruction::Branch;
  last().condition = predicate.low;
  last().mode = when;
}

void Builder::exit() { emit(nullptr).kind = Instruction::Exit; }

void Builder::finish() {
  exit();
  for (Instruction& instruction : kernel_.code) {
    if (instruction.hasTarget()) instruction.immediate = labels_[instruction.immediate];
  }
  kernel_.staticSharedBytes = roundUp(kernel_.staticSharedBytes, dynamicSharedAlignment_);
}

}  // namespace salicon::gpusim
