#include "runtime/core/program.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/core/status.h"

// The whole program runs before any shape guard is tested, so no instruction may trap on the
// values that a shape guard is there to refuse.

static int64_t floorDiv(int64_t dividend, int64_t divisor) {
  return divisor > 0 ? dividend / divisor - (dividend % divisor < 0) : 0;
}

static int64_t floorMod(int64_t dividend, int64_t divisor) {
  if (divisor <= 0) return 0;
  const int64_t remainder = dividend % divisor;
  return remainder < 0 ? remainder + divisor : remainder;
}

static int64_t execute(const SaliconInstruction* instruction, const int64_t* values) {
  const int64_t lhs = values[instruction->lhs];
  const int64_t rhs = values[instruction->rhs];
  switch (instruction->operation) {
    case kSaliconAdd:
      return (int64_t)((uint64_t)lhs + (uint64_t)rhs);
    case kSaliconMultiply:
      return (int64_t)((uint64_t)lhs * (uint64_t)rhs);
    case kSaliconFloorDiv:
      return floorDiv(lhs, rhs);
    case kSaliconMod:
      return floorMod(lhs, rhs);
    case kSaliconMin:
      return lhs < rhs ? lhs : rhs;
    case kSaliconMax:
      return lhs > rhs ? lhs : rhs;
    case kSaliconNonNegative:
      return lhs >= 0;
    case kSaliconSymbol:
    case kSaliconConstant:
      break;
  }
  return instruction->constant;
}

void runProgram(const SaliconEntry* entry, int64_t* values) {
  for (size_t slot = 0; slot < entry->programLength; ++slot) {
    if (entry->program[slot].operation == kSaliconSymbol) continue;
    values[slot] = execute(&entry->program[slot], values);
  }
}

void setSymbol(const SaliconEntry* entry, int64_t* values, SaliconSlot symbol, int64_t value) {
  values[symbol] = value;
  const SaliconSlots dependents = entry->symbols[symbol].dependents;
  for (size_t index = 0; index < dependents.count; ++index) {
    const SaliconSlot slot = dependents.items[index];
    values[slot] = execute(&entry->program[slot], values);
  }
}

salicon_status checkShapeGuard(const SaliconEntry* entry, const int64_t* values,
                               const SaliconShapeGuard* shapeGuard, salicon_message* why) {
  if (values[shapeGuard->condition]) return SALICON_OK;
  fail(why, SALICON_INVALID_SHAPE, "%s", shapeGuard->message);
  for (size_t index = 0; index < shapeGuard->symbols.count; ++index) {
    const SaliconSlot symbol = shapeGuard->symbols.items[index];
    appendMessage(why, "%s%s=%" PRId64, index == 0 ? "\n  this run has " : ", ",
                  entry->symbols[symbol].name, values[symbol]);
  }
  return SALICON_INVALID_SHAPE;
}

salicon_status checkBounds(const SaliconSymbol* symbol, int64_t value, const char* subject,
                           salicon_message* why) {
  if (value >= symbol->min && value <= symbol->max) return SALICON_OK;
  const char* quote = strpbrk(symbol->name, " *?()[]{}$&|;<>#") ? "'" : "";
  return fail(why, SALICON_BOUND_EXCEEDED,
              "%s needs %s=%" PRId64 ", which is outside its bounds %" PRId64 "..%" PRId64
              "\n  try: compile with --dim %s%s=%" PRId64 "..%" PRId64 "%s",
              subject, symbol->name, value, symbol->min, symbol->max, quote, symbol->name,
              value < symbol->min ? value : symbol->min, value > symbol->max ? value : symbol->max,
              quote);
}

bool waitsForData(SaliconSteps steps) {
  for (size_t index = 0; index < steps.count; ++index) {
    const SaliconStep* step = &steps.items[index];
    if (step->kind == kSaliconRead) return true;
    if (step->kind == kSaliconIf && waitsForData(step->branch.body)) return true;
    if (step->kind != kSaliconLoop) continue;
    if (step->loop.condition || waitsForData(step->loop.body)) return true;
  }
  return false;
}
