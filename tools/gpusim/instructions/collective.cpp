// Instructions through which a warp's threads meet: shuffles, votes, reductions and elections.
#include <algorithm>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

/// The lanes that take part with `lane`.
LaneMask membersOf(const Warp& warp, const Instruction& instruction, uint32_t lane) {
  return warp.rows[instruction.condition][lane] & warp.active;
}

/// Emits an instruction whose last operand is its member mask. Its first output is a word, and its
/// second a predicate, which `d|p` names and other forms drop.
void emitCollective(Operation& operation, Handler handler, size_t mode, const RowList& inputs) {
  operation.require("sync");
  Builder& builder = operation.builder();
  const std::span<const ptx::Operand> targets = operation.elements(0);
  const Value members = operation.read(operation.operandCount() - 1, kU32);
  const RowList outputs{operation.destination(targets[0], kU32).lowHalf(),
                        targets.size() > 1 ? operation.destination(targets[1], kPredicate).lowHalf()
                                           : Value{builder.newRows(1)}};
  Instruction& instruction = builder.emit(handler, outputs, inputs);
  instruction.kind = Instruction::Collective;
  instruction.condition = members.low;
  instruction.mode = mode;
}

/// Sets both outputs of each active lane to the pair that `function` gives for it.
template <typename Function>
void writeLanes(Warp& warp, const Instruction& instruction, Function function) {
  Row words{};
  Row predicates{};
  forEachLane(warp.active, [&](uint32_t lane) {
    const std::pair<uint32_t, bool> result = function(lane);
    words[lane] = result.first;
    predicates[lane] = result.second ? 1 : 0;
  });
  warp.output(instruction, 0) = words;
  warp.output(instruction, 1) = predicates;
}

void shuffle(Warp& warp, const Instruction& instruction) {
  enum Mode : uint8_t { Up, Down, Butterfly };
  writeLanes(warp, instruction, [&](uint32_t lane) {
    const uint32_t step = warp.input(instruction, 1)[lane] % kLanes;
    const uint32_t shape = warp.input(instruction, 2)[lane];
    const uint32_t segment = (shape >> 8) % kLanes;
    const uint32_t first = lane & segment;
    const auto limit = static_cast<int32_t>(first | (shape % kLanes & ~segment));
    const auto source =
        static_cast<int32_t>(instruction.mode == Up          ? lane - step
                             : instruction.mode == Down      ? lane + step
                             : instruction.mode == Butterfly ? lane ^ step
                                                             : first | (step & ~segment));
    const bool inRange = instruction.mode == Up ? source >= limit : source <= limit;
    const uint32_t from = inRange ? source : lane;
    // What a lane that takes no part would give is undefined, so it gives poison.
    return std::pair(warp.input(instruction, 0)[from] | ~spread(warp.active, from), inRange);
  });
}

void vote(Warp& warp, const Instruction& instruction) {
  const LaneMask set = ballot(warp.input(instruction, 0));
  writeLanes(warp, instruction, [&](uint32_t lane) {
    const LaneMask members = membersOf(warp, instruction, lane);
    const LaneMask ayes = set & members;
    const uint32_t results[] = {ayes, ayes == members, ayes != 0, ayes == members || ayes == 0};
    return std::pair(results[instruction.mode], false);
  });
}

void match(Warp& warp, const Instruction& instruction) {
  const Row& low = warp.input(instruction, 0);
  const Row& high = warp.input(instruction, instruction.inputCount - 1);
  const bool needsAll = instruction.mode == 1;
  writeLanes(warp, instruction, [&](uint32_t lane) {
    const LaneMask members = membersOf(warp, instruction, lane);
    LaneMask same = 0;
    forEachLane(members, [&](uint32_t other) {
      if (low[other] == low[lane] && high[other] == high[lane]) same |= LaneMask{1} << other;
    });
    return std::pair(needsAll && same != members ? 0 : same, same == members);
  });
}

void reduce(Warp& warp, const Instruction& instruction) {
  const Row& values = warp.input(instruction, 0);
  const uint32_t sign = instruction.type.isSigned() ? 1U << 31 : 0;
  writeLanes(warp, instruction, [&](uint32_t lane) {
    uint32_t total = values[lane];
    forEachLane(membersOf(warp, instruction, lane) & ~(LaneMask{1} << lane), [&](uint32_t other) {
      const uint32_t value = values[other];
      const bool isLess = (value ^ sign) < (total ^ sign);
      const uint32_t results[] = {total + value, isLess ? value : total, isLess ? total : value,
                                  total & value, total | value,          total ^ value};
      total = results[instruction.mode];
    });
    return std::pair(total, false);
  });
}

void decodeShuffle(Operation& operation) {
  const Type type = operation.takeType();
  emitCollective(operation, shuffle, operation.requireOneOf({"up", "down", "bfly", "idx"}),
                 {operation.read(1, type), operation.read(2, kU32), operation.read(3, kU32)});
}

void decodeVote(Operation& operation) {
  operation.takeType();
  emitCollective(operation, vote, operation.requireOneOf({"ballot", "all", "any", "uni"}),
                 {operation.read(1, kPredicate)});
}

void decodeMatch(Operation& operation) {
  emitCollective(operation, match, operation.requireOneOf({"any", "all"}),
                 {operation.read(1, operation.takeType())});
}

void decodeReduce(Operation& operation) {
  const Type type = operation.takeType();
  if (type.isFloat()) refuse("this form is not implemented");
  emitCollective(operation, reduce,
                 operation.requireOneOf({"add", "min", "max", "and", "or", "xor"}),
                 {operation.read(1, type)});
  operation.builder().last().type = type;
}

void decodeActiveMask(Operation& operation) {
  const Handler handler = [](Warp& warp, const Instruction& instruction) {
    warp.output(instruction, 0).fill(warp.active);
  };
  operation.builder().emit(
      handler, RowList{operation.destination(operation.operand(0), operation.takeType())});
}

/// The lowest lane of the members is their leader.
void elect(Warp& warp, const Instruction& instruction) {
  writeLanes(warp, instruction, [&](uint32_t lane) {
    const uint32_t leader = std::countr_zero(membersOf(warp, instruction, lane));
    return std::pair(leader, lane == leader);
  });
}

void decodeElect(Operation& operation) { emitCollective(operation, elect, 0, {}); }

}  // namespace

Opcodes collectiveOpcodes() {
  return {{"shfl", decodeShuffle}, {"vote", decodeVote},   {"match", decodeMatch},
          {"redux", decodeReduce}, {"elect", decodeElect}, {"activemask", decodeActiveMask}};
}

}  // namespace salicon::gpusim
