#include "runtime/program.h"

// The whole program runs before any requirement is tested, so no instruction may trap on the
// values that a requirement is there to refuse.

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
    case kSaliconDimension:
    case kSaliconConstant:
      break;
  }
  return instruction->constant;
}

void runProgram(const SaliconInstruction* program, size_t length, int64_t* values) {
  for (size_t slot = 0; slot < length; ++slot) {
    if (program[slot].operation == kSaliconDimension) continue;
    values[slot] = execute(&program[slot], values);
  }
}
