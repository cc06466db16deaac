// Barriers: a warp's, a block's sixteen, the cluster's, and the wait for earlier grids.
#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

/// Inputs: the barrier's number, and how many threads it expects (0 for all).
Barrier& chooseBarrier(Warp& warp, const Instruction& instruction) {
  const uint32_t lane = std::countr_zero(warp.active);
  const uint32_t threads = warp.input(instruction, 1)[lane];
  warp.barrier = warp.input(instruction, 0)[lane];
  if (warp.barrier >= Block::kBarriers || threads % kLanes != 0) {
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, lane,
               fmt::format("barrier {} for {} threads: a block has 16 barriers, for whole warps",
                           warp.barrier, threads));
  }
  Barrier& barrier = warp.block->barriers[warp.barrier];
  barrier.expectedWarps = threads / kLanes;
  return barrier;
}

/// The third input is a vote to count.
void reachBarrier(Warp& warp, const Instruction& instruction) {
  chooseBarrier(warp, instruction).votes +=
      std::popcount(ballot(warp.input(instruction, 2)) & warp.active);
}

void arriveAtBarrier(Warp& warp, const Instruction& instruction) {
  Barrier& barrier = chooseBarrier(warp, instruction);
  ++barrier.arrivedWarps;
  warp.block->ordering.release(warp.index, barrier.released);
}

void decodeWarpBarrier(Operation& operation) {
  operation.require("sync");
  const Value members = operation.read(0, kU32);
  Instruction& instruction = operation.builder().emit(
      [](Warp& warp, const Instruction&) { warp.block->ordering.passWarpBarrier(warp.index); });
  instruction.kind = Instruction::WarpBarrier;
  instruction.condition = members.low;
}

/// Emits a wait at the barrier whose number is operand `first`, which a thread count may follow.
void emitBarrier(Operation& operation, size_t first, bool hasCount, Value vote) {
  const RowList inputs{operation.read(first, kU32),
                       hasCount ? operation.read(first + 1, kU32) : operation.constant(0), vote};
  operation.builder().emit(vectorised<reachBarrier>(), {}, inputs).kind = Instruction::Barrier;
}

void decodeBarrierArrival(Operation& operation) {
  const RowList inputs{operation.read(0, kU32), operation.read(1, kU32)};
  const Value members = operation.constant(kAllLanes);
  Instruction& instruction = operation.builder().emit(arriveAtBarrier, {}, inputs);
  instruction.kind = Instruction::Collective;
  instruction.condition = members.low;
}

/// All three forms count votes: `and` holds when nobody votes against.
void decodeBarrierReduction(Operation& operation) {
  enum Form : uint8_t { Count, Any, All };
  Builder& builder = operation.builder();
  const size_t form = operation.requireOneOf({"popc", "or", "and"});
  const Value given = operation.read(operation.operandCount() - 1, kPredicate);
  emitBarrier(operation, 1, operation.operandCount() > 3,
              form == All ? invertPredicate(builder, given) : given);
  const Handler readVotes = [](Warp& warp, const Instruction& instruction) {
    warp.output(instruction, 0).fill(warp.barrierVotes);
  };
  Value result{builder.newRows(1)};
  builder.emit(readVotes, RowList{result});
  if (form != Count)
    result = builder.compute(lanewise([](uint32_t votes) { return votes != 0; }), {result});
  operation.write(operation.takeType(), form == All ? invertPredicate(builder, result) : result);
}

/// `mode` says whether it is relaxed.
void arriveAtCluster(Warp& warp, const Instruction& instruction) {
  Block& block = *warp.block;
  if (((warp.arrivedAtCluster | warp.passedCluster) & warp.active) != 0) {
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, std::countr_zero(warp.active),
               "a second barrier.cluster.arrive with no wait after the first");
  }
  warp.arrivedAtCluster |= warp.active;
  if (instruction.mode != 0)
    return block.ordering.releaseFenced(warp.index, block.cluster.gathering);
  block.ordering.release(warp.index, block.cluster.gathering);
}

void leaveClusterBarrier(Warp& warp, const Instruction& /*unused*/) {
  warp.passedCluster &= ~warp.active;
  warp.block->ordering.acquire(warp.index, warp.block->cluster.completed);
}

constexpr Condition kClusterHasArrived{
    .holds = [](const Warp& warp, const Instruction&,
                LaneMask lanes) { return (lanes & ~warp.passedCluster) == 0; },
    .describe = [](const Warp&, const Instruction&, LaneMask) -> std::string {
      return "the cluster's barrier";
    }};

void decodeClusterBarrier(Operation& operation) {
  if (operation.take("arrive")) {
    operation.take("release");
    operation.builder().emit(arriveAtCluster).mode = operation.take("relaxed");
    return;
  }
  operation.require("wait");
  operation.take("acquire");
  Instruction& instruction = operation.builder().emit(leaveClusterBarrier);
  instruction.kind = Instruction::Wait;
  instruction.awaited = &kClusterHasArrived;
}

void decodeBarrier(Operation& operation) {
  operation.take("cta");
  operation.take("aligned");
  if (operation.take("warp")) return decodeWarpBarrier(operation);
  if (operation.take("cluster")) return decodeClusterBarrier(operation);
  if (operation.take("red")) return decodeBarrierReduction(operation);
  if (operation.take("arrive")) return decodeBarrierArrival(operation);
  operation.require("sync");
  emitBarrier(operation, 0, operation.operandCount() > 1, operation.constant(0));
}

/// Grids run one after another here, so there is only the order to record.
void decodeGridDependency(Operation& operation) {
  Builder& builder = operation.builder();
  if (operation.take("launch_dependents")) {
    builder.emit([](Warp&, const Instruction&) {});
    return;
  }
  operation.require("wait");
  builder.emit(
      [](Warp& warp, const Instruction&) { warp.block->ordering.followEarlierGrids(warp.index); });
  builder.kernel().waitsForEarlierGrids = true;
}

}  // namespace

Opcodes barrierOpcodes() {
  return {
      {"bar", decodeBarrier}, {"barrier", decodeBarrier}, {"griddepcontrol", decodeGridDependency}};
}

}  // namespace salicon::gpusim
