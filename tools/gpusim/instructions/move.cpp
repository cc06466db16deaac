// Moves between registers, and between address spaces.
#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/state/device_memory.h"

namespace salicon::gpusim {
namespace {

Type partOf(Type whole, size_t parts) {
  if (whole.bits / parts < 8) refuse("it has too many parts");
  return {Type::Bits, static_cast<uint8_t>(whole.bits / parts)};
}

Value pack(Operation& operation, Type type, std::span<const ptx::Operand> parts) {
  const auto insert = [](uint32_t word, uint32_t part, uint32_t shift) {
    return (word & ((1U << shift) - 1)) | part << shift;
  };
  const Type partType = partOf(type, parts.size());
  std::array<Value, 2> words;
  for (uint32_t index = 0; index < parts.size(); ++index) {
    const Value part = operation.read(parts[index], partType);
    const uint32_t shift = index * partType.bits % 32;
    Value& word = words[index * partType.bits / 32];
    word = shift == 0
               ? part
               : operation.compute(lanewise(insert), {word, part, operation.constant(shift)});
  }
  return {words[0].low, words[1].low};
}

void unpack(Operation& operation, Type type, std::span<const ptx::Operand> parts) {
  const auto extract = [](uint32_t word, uint32_t shift) { return word >> shift; };
  const Type partType = partOf(type, parts.size());
  const Value whole = operation.read(1, type);
  for (uint32_t index = 0; index < parts.size(); ++index) {
    const Value word{index * partType.bits < 32 ? whole.low : whole.high};
    const Value shift = operation.constant(index * partType.bits % 32);
    const Value part = operation.compute(lanewise(extract), {word, shift});
    operation.builder().last().isMove = true;
    operation.write(parts[index], partType, part);
  }
}

void decodeMove(Operation& operation) {
  const Type type = operation.takeType();
  if (operation.elements(0).size() > 1) return unpack(operation, type, operation.elements(0));
  const std::span<const ptx::Operand> sources = operation.elements(1);
  operation.write(
      type, sources.size() > 1 ? pack(operation, type, sources) : operation.read(sources[0], type));
}

void decodeConvertAddress(Operation& operation) {
  const Type type = operation.takeType();
  const uint64_t window = windowOf(operation.takeSpace());
  const uint64_t shift = operation.take("to") ? -window : window;
  const Value address = operation.read(1, type);
  operation.write(type, shift == 0 ? address : addOffset(operation.builder(), address, shift));
}

void decodeIsInSpace(Operation& operation) {
  const Space space = operation.takeSpace();
  if (space == Space::Constant) refuse("constant memory has no window of its own here");
  const auto isIn = [](uint64_t address, uint64_t window) {
    const bool isWindowed =
        address >= windowOf(Space::Shared) && address >> 32 <= windowOf(Space::Parameter) >> 32;
    return (isWindowed ? address >> 32 << 32 : 0) == window;
  };
  operation.write(
      kPredicate,
      operation.compute(lanewise(isIn), {operation.read(1, kU64),
                                         operation.builder().wideConstant(windowOf(space))}));
}

}  // namespace

Opcodes moveOpcodes() {
  return {{"mov", decodeMove}, {"cvta", decodeConvertAddress}, {"isspacep", decodeIsInSpace}};
}

}  // namespace salicon::gpusim
