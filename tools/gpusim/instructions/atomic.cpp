// atom and red.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/instructions/float16.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/memory_order.h"

namespace salicon::gpusim {
namespace {

enum class Update : uint8_t {
  Add,
  Min,
  Max,
  And,
  Or,
  Xor,
  Exchange,
  Increment,
  Decrement,
  CompareAndSwap
};

float flush(float value) {
  return std::isnormal(value) ? value : value * (std::isfinite(value) ? 0.0F : 1.0F);
}

uint64_t addFloats(Type type, uint64_t a, uint64_t b) {
  if (type == kF64)
    return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  if (type == kF32) {
    const auto read = [](uint32_t bits) { return flush(std::bit_cast<float>(bits)); };
    return std::bit_cast<uint32_t>(flush(read(a) + read(b)));
  }
  const auto addHalves = [&](uint32_t x, uint32_t y) {
    return type.kind == Type::BrainFloat ? nearestBrain(widenBrain(x) + widenBrain(y))
                                         : nearestHalf(widenHalf(x) + widenHalf(y));
  };
  return addHalves(a, b) | addHalves(a >> 16, b >> 16) << 16;
}

uint64_t updated(Update update, Type type, uint64_t old, uint64_t operand, uint64_t replacement) {
  const uint64_t sign = type.isSigned() ? uint64_t{1} << (type.bits - 1) : 0;
  switch (update) {
    case Update::Add:
      return type.isFloat() ? addFloats(type, old, operand) : old + operand;
    case Update::Min:
      return std::min(old ^ sign, operand ^ sign) ^ sign;
    case Update::Max:
      return std::max(old ^ sign, operand ^ sign) ^ sign;
    case Update::And:
      return old & operand;
    case Update::Or:
      return old | operand;
    case Update::Xor:
      return old ^ operand;
    case Update::Exchange:
      return operand;
    case Update::Increment:
      return old >= operand ? 0 : old + 1;
    case Update::Decrement:
      return old == 0 || old > operand ? operand : old - 1;
    default:
      return old == operand ? replacement : old;
  }
}

/// Every value has two rows here, whatever its width: address, operand and replacement.
void runAtomic(Warp& warp, const Instruction& instruction) {
  const uint32_t bytes = instruction.type.bytes();
  HostPointers pointers;
  resolve(warp, accessOf(warp, instruction, Access::Update, bytes), pointers);
  forEachLane(warp.active, [&](uint32_t lane) {
    const auto input = [&](size_t slot) {
      return (uint64_t{warp.input(instruction, slot + 1)[lane]} << 32 |
              warp.input(instruction, slot)[lane]) &
             ~uint64_t{0} >> (64 - 8 * bytes);
    };
    uint64_t old = 0;
    std::memcpy(&old, pointers[lane], bytes);
    const uint64_t value =
        updated(static_cast<Update>(instruction.mode), instruction.type, old, input(2), input(4));
    std::memcpy(pointers[lane], &value, bytes);
    warp.output(instruction, 0)[lane] = old;
    warp.output(instruction, 1)[lane] = old >> 32;
  });
}

void decodeAtomic(Operation& operation) {
  Builder& builder = operation.builder();
  const MemoryOrder order = takeMemoryOrder(operation, Scope::Device);
  operation.takeMemoryHints();
  operation.take("noftz");
  const auto update = static_cast<Update>(operation.requireOneOf(
      {"add", "min", "max", "and", "or", "xor", "exch", "inc", "dec", "cas"}));
  const Type type = operation.takeType();
  if (type.isFloat() && update != Update::Add) refuse("this form is not implemented");
  const bool returnsOld = operation.name() == "atom";
  const size_t address = returnsOld ? 1 : 0;
  const auto read = [&](size_t index) {
    return extendTo64(builder, operation.read(index, type), kU32);
  };
  const Value operand = read(address + 1);
  const Value replacement = update == Update::CompareAndSwap ? read(address + 2) : operand;
  const Value old{builder.newRows(1), builder.newRows(1)};
  Instruction& instruction =
      emitAccess(builder, runAtomic, operation.address(address, operation.takeSpace()), {old},
                 {operand, replacement});
  instruction.mode = static_cast<uint8_t>(update);
  instruction.type = type;
  applyMemoryOrder(builder, order);
  if (returnsOld) operation.write(type, old);
}

}  // namespace

Opcodes atomicOpcodes() { return {{"atom", decodeAtomic}, {"red", decodeAtomic}}; }

}  // namespace salicon::gpusim
