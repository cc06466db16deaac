// Loads and stores.
#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/memory_order.h"
#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {
namespace {

constexpr size_t kAddressRows = 2;

template <typename Element>
void load(Warp& warp, const Instruction& instruction) {
  HostPointers pointers;
  const uint32_t count = instruction.outputCount;
  resolve(warp, accessOf(warp, instruction, Access::Read, count * sizeof(Element)), pointers);
  for (size_t element = 0; element < count; ++element) {
    Row& row = warp.output(instruction, element);
    SALICON_UNROLL
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      row[lane] = int64_t{readAs<Element>(pointers[lane] + element * sizeof(Element))};
    }
  }
}

void resolveStore(Warp& warp, const Instruction& instruction, uint32_t bytes,
                  HostPointers& pointers) {
  Access access = accessOf(warp, instruction, Access::Write, bytes);
  access.stored = instruction.inputs().subspan(kAddressRows);
  resolve(warp, access, pointers);
}

template <typename Element>
void store(Warp& warp, const Instruction& instruction) {
  HostPointers pointers;
  const uint32_t count = instruction.inputCount - kAddressRows;
  resolveStore(warp, instruction, count * sizeof(Element), pointers);
  for (size_t element = 0; element < count; ++element) {
    const Row& row = warp.input(instruction, kAddressRows + element);
    forEachLaneUnrolled(warp.active, [&](uint32_t lane) {
      writeAs<Element>(pointers[lane] + element * sizeof(Element), row[lane]);
    });
  }
}

/// The 16-byte load that feeds every tiled kernel, eight lanes at a time.
void loadFourWords(Warp& warp, const Instruction& instruction) {
  HostPointers pointers;
  resolve(warp, accessOf(warp, instruction, Access::Read, sizeof(Words4)), pointers);
  const std::array rows{&warp.output(instruction, 0), &warp.output(instruction, 1),
                        &warp.output(instruction, 2), &warp.output(instruction, 3)};
  for (uint32_t lane = 0; lane < kLanes; lane += 8) {
    const std::byte* const* from = &pointers[lane];
    const std::array<Words8, 4> words =
        transposeHalves({readPair(from[0], from[4]), readPair(from[1], from[5]),
                         readPair(from[2], from[6]), readPair(from[3], from[7])});
    SALICON_UNROLL
    for (size_t word = 0; word < 4; ++word) writeAs(&(*rows[word])[lane], words[word]);
  }
}

void storeFourWords(Warp& warp, const Instruction& instruction) {
  if (warp.active != kAllLanes) return store<uint32_t>(warp, instruction);
  HostPointers pointers;
  resolveStore(warp, instruction, sizeof(Words4), pointers);
  for (uint32_t lane = 0; lane < kLanes; lane += 8) {
    const auto word = [&](size_t index) {
      return readAs<Words8>(&warp.input(instruction, kAddressRows + index)[lane]);
    };
    const std::array<Words8, 4> lanes = transposeHalves({word(0), word(1), word(2), word(3)});
    SALICON_UNROLL
    for (size_t index = 0; index < 4; ++index) {
      writePair(pointers[lane + index], pointers[lane + index + 4], lanes[index]);
    }
  }
}

/// Takes the modifiers that ld and st share, and returns the type of one of `elements`.
Type takeElementType(Operation& operation, size_t elements) {
  operation.takeMemoryHints();
  const std::optional<size_t> vector = operation.takeOneOf({"v2", "v4"});
  if (elements != (vector ? size_t{2} << *vector : 1)) refuse("its vector has the wrong length");
  return operation.takeType();
}

void decodeLoad(Operation& operation) {
  const std::span<const ptx::Operand> targets = operation.elements(0);
  const MemoryOrder order = takeMemoryOrder(operation, Scope::None);
  const Type type = takeElementType(operation, targets.size());
  RowList outputs;
  for (const ptx::Operand& target : targets) {
    const Value value = operation.destination(target, type);
    outputs.append(type.isWide() ? value : value.lowHalf());
  }
  const Handler handler = type.bytes() == 1     ? (type.isSigned() ? load<int8_t> : load<uint8_t>)
                          : type.bytes() == 2   ? (type.isSigned() ? load<int16_t> : load<uint16_t>)
                          : outputs.size() == 4 ? vectorised<loadFourWords>()
                                                : load<uint32_t>;
  Builder& builder = operation.builder();
  emitAccess(builder, handler, operation.address(1, operation.takeSpace()), outputs, {});
  builder.last().isNonCoherent = operation.take("nc") || operation.name() == "ldu";
  applyMemoryOrder(builder, order);
  for (const ptx::Operand& target : targets) {
    const Value value = operation.destination(target, type);
    if (type.isWide() || !value.isWide() || target.name == "_") continue;
    builder.assign({value.high}, {extendTo64(builder, value.lowHalf(), type).high});
  }
}

void decodeStore(Operation& operation) {
  const std::span<const ptx::Operand> sources = operation.elements(1);
  const MemoryOrder order = takeMemoryOrder(operation, Scope::None);
  const Type type = takeElementType(operation, sources.size());
  RowList inputs;
  for (const ptx::Operand& source : sources) inputs.append(operation.read(source, type));
  const Handler handler = type.bytes() == 1    ? store<uint8_t>
                          : type.bytes() == 2  ? store<uint16_t>
                          : inputs.size() == 4 ? vectorised<storeFourWords>()
                                               : store<uint32_t>;
  const Address address = operation.address(0, operation.takeSpace());
  if (address.space == Space::Parameter || address.space == Space::Constant) {
    refuse("it writes to read-only memory");
  }
  emitAccess(operation.builder(), handler, address, {}, inputs);
  applyMemoryOrder(operation.builder(), order);
}

/// For instructions that change only how long a kernel takes.
void decodeHint(Operation& operation) {
  operation.takeMemoryHints();
  operation.takeSpace();
  operation.take("tensormap");
}

void decodeCreatePolicy(Operation& operation) {
  operation.takeMemoryHints();
  operation.takeOneOf({"fractional", "range"});
  operation.write(operation.takeType(), operation.builder().wideConstant(0));
}

}  // namespace

Instruction& emitAccess(Builder& builder, Handler handler, const Address& address,
                        const RowList& outputs, const RowList& inputs) {
  RowList rows{address.base};
  rows.insert(rows.end(), inputs.begin(), inputs.end());
  Instruction& instruction = builder.emit(handler, outputs, rows);
  instruction.immediate = address.offset;
  instruction.space = address.space;
  return instruction;
}

Opcodes memoryOpcodes() {
  return {{"ld", decodeLoad},
          {"ldu", decodeLoad},
          {"st", decodeStore},
          {"membar", decodeFence},
          {"fence", decodeFence},
          {"prefetch", decodeHint},
          {"nanosleep", [](Operation& operation) { operation.require("u32"); }},
          {"createpolicy", decodeCreatePolicy}};
}

}  // namespace salicon::gpusim
