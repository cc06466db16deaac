// mbarrier and mapa.
#include "tools/gpusim/instructions/mbarrier.h"

#include <algorithm>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/hazards/async_checks.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

/// Above its offset, an address from `mapa` has one more than its block's rank.
constexpr uint32_t kRankShift = 24;
constexpr uint32_t kOffsetBits = (1 << kRankShift) - 1;

/// What an mbarrier's bytes hold beside its index, so that it shows when they are overwritten.
constexpr uint64_t kMBarrierMark = 0x7FF5'BA44'0000'0000;

MBarrier* findMBarrier(Block& block, uint32_t offset) {
  if (offset % sizeof(uint64_t) != 0 || offset + sizeof(uint64_t) > block.launch.sharedBytes()) {
    return nullptr;
  }
  const uint64_t index = readAs<uint64_t>(block.shared + offset) - kMBarrierMark;
  const bool isThere = index < block.mbarriers.size() && block.mbarriers[index].offset == offset;
  return isThere ? &block.mbarriers[index] : nullptr;
}

void forEachThread(Warp& warp, const Instruction& instruction, auto function) {
  forEachLane(warp.active, [&](uint32_t lane) { function(Thread{warp, instruction, lane}); });
}

/// Inputs: the address, and the count of arrivals.
void initializeMBarrier(Warp& warp, const Instruction& instruction) {
  Block& block = *warp.block;
  const Row& addresses = warp.input(instruction, 0);
  HostPointers pointers;
  resolve(warp,
          {instruction, Access::Write, Space::Shared, warp.active, sizeof(uint64_t),
           sizeof(uint64_t), addresses, addresses, 0},
          pointers);
  forEachThread(warp, instruction, [&](const Thread& thread) {
    const uint32_t offset = thread.input(0);
    const uint32_t count = thread.input(1);
    if (count == 0 || count > MBarrier::kLimit) {
      thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   fmt::format("an mbarrier cannot expect {} arrivals", count));
    }
    const uint32_t index =
        std::ranges::find(block.mbarriers, offset, &MBarrier::offset) - block.mbarriers.begin();
    if (index == block.mbarriers.size()) block.mbarriers.emplace_back();
    block.mbarriers[index] = {offset, index, block.ordering.now(Role::Warp, warp.index), count,
                              count};
    writeAs(pointers[thread.lane], kMBarrierMark + index);
  });
}

void invalidateMBarrier(Warp& warp, const Instruction& instruction) {
  forEachThread(warp, instruction, [&](const Thread& thread) {
    const SharedPlace place = placeOf(thread, thread.input(0));
    mbarrierAt(thread, place);
    std::memset(place.block.shared + place.offset, kPoison, sizeof(uint64_t));
  });
}

enum SignalMode : uint8_t { IsRelaxed = 1, Drops = 2 };

/// Inputs: the address, the arrivals and the bytes. The output is the phase before the signal.
void signalMBarrier(Warp& warp, const Instruction& instruction) {
  Ordering& ordering = warp.block->ordering;
  const MBarrier* released = nullptr;
  forEachThread(warp, instruction, [&](const Thread& thread) {
    const SharedPlace place = placeOf(thread, thread.input(0));
    MBarrier& mbarrier = mbarrierAt(thread, place);
    const uint32_t arrivals = thread.input(1);
    const auto bytes = static_cast<int32_t>(thread.input(2));
    if (&place.block != warp.block && place.block.asyncChecks) {
      place.block.asyncChecks->visit(warp, instruction, thread.lane,
                                     ordering.now(Role::Warp, warp.index));
    }
    if (arrivals != 0 && std::exchange(released, &mbarrier) != &mbarrier) {
      if ((instruction.mode & IsRelaxed) != 0) {
        ordering.releaseFenced(warp.index, mbarrier.gathering);
      } else {
        ordering.release(warp.index, mbarrier.gathering);
      }
    }
    if ((instruction.mode & Drops) != 0) mbarrier.expectedArrivals -= arrivals;
    warp.output(instruction, 0)[thread.lane] = mbarrier.phase;
    signal(thread, mbarrier, arrivals, bytes);
  });
}

// A wait's inputs are the address, and the number or the parity of the phase.

/// The lanes among `lanes` that ask the same as the first.
LaneMask lanesAlike(const Warp& warp, const Instruction& wait, LaneMask lanes) {
  const Row& addresses = warp.input(wait, 0);
  const Row& phases = warp.input(wait, 1);
  const uint32_t first = std::countr_zero(lanes);
  uint32_t differences = 0;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    differences |= (addresses[lane] ^ addresses[first]) | (phases[lane] ^ phases[first]);
  }
  return differences == 0 ? lanes : LaneMask{1} << first;
}

bool hasCompleted(const MBarrier& mbarrier, uint32_t phase) {
  return (mbarrier.phase ^ phase) % 2 != 0;
}

/// The first mbarrier that holds up one of the lanes, or null. A lane that names none goes on, to
/// its fault.
const MBarrier* firstIncomplete(const Warp& warp, const Instruction& wait, LaneMask lanes) {
  for (; lanes != 0; lanes &= ~lanesAlike(warp, wait, lanes)) {
    const uint32_t lane = std::countr_zero(lanes);
    const MBarrier* mbarrier = findMBarrier(*warp.block, warp.input(wait, 0)[lane] & kOffsetBits);
    if (mbarrier && !hasCompleted(*mbarrier, warp.input(wait, 1)[lane])) return mbarrier;
  }
  return nullptr;
}

constexpr Condition kPhaseHasCompleted{
    .holds = [](const Warp& warp, const Instruction& wait,
                LaneMask lanes) { return !firstIncomplete(warp, wait, lanes); },
    .describe = [](const Warp& warp, const Instruction& wait, LaneMask lanes) -> std::string {
      const MBarrier* mbarrier = firstIncomplete(warp, wait, lanes);
      if (!mbarrier) return "the rest of the warp";
      return fmt::format(
          "phase {} of the mbarrier at offset {}, which lacks {} of {} arrivals and {} bytes",
          mbarrier->phase, mbarrier->offset, mbarrier->pendingArrivals, mbarrier->expectedArrivals,
          mbarrier->pendingBytes);
    },
    .timesOut = true};

void testMBarrier(Warp& warp, const Instruction& wait) {
  LaneMask completed = 0;
  for (LaneMask lanes = warp.active; lanes != 0;) {
    const Thread thread{warp, wait, static_cast<uint32_t>(std::countr_zero(lanes))};
    const SharedPlace place = placeOf(thread, thread.input(0));
    if (&place.block != warp.block) {
      thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a wait on another block's mbarrier");
    }
    MBarrier& mbarrier = mbarrierAt(thread, place);
    const LaneMask alike = lanesAlike(warp, wait, lanes);
    lanes &= ~alike;
    if (!hasCompleted(mbarrier, thread.input(1))) continue;
    completed |= alike;
    mbarrier.isObserved = true;
    warp.block->ordering.acquire(warp.index, mbarrier.completed);
  }
  Row& result = warp.output(wait, 0);
  for (uint32_t lane = 0; lane < kLanes; ++lane) result[lane] = completed >> lane & 1;
}

void decodeMBarrierWait(Operation& operation) {
  operation.take("acquire");
  const Value phase = operation.read(2, operation.take("parity") ? kU32 : kU64).lowHalf();
  const RowList inputs{readSharedAddress(operation, 1), phase};
  Instruction& instruction = operation.builder().emit(
      testMBarrier, RowList{operation.destination(operation.operand(0), kPredicate)}, inputs);
  instruction.kind = Instruction::Wait;
  instruction.awaited = &kPhaseHasCompleted;
}

void decodeArrive(Operation& operation, bool drops) {
  Builder& builder = operation.builder();
  operation.takeOneOf({"release", "noComplete"});
  const bool expectsBytes = operation.take("expect_tx");
  const Value given = operation.operandCount() > 2 ? operation.read(2, kU32) : builder.constant(1);
  const RowList inputs{readSharedAddress(operation, 1), expectsBytes ? builder.constant(1) : given,
                       expectsBytes ? given : builder.constant(0)};
  const Value phase{builder.newRows(1)};
  builder.emit(signalMBarrier, RowList{phase}, inputs).mode =
      (operation.take("relaxed") ? IsRelaxed : 0) | (drops ? Drops : 0);
  if (operation.operand(0).name != "_") operation.write(kU64, phase);
}

void decodeMBarrier(Operation& operation) {
  enum Form : uint8_t { Init, Inval, TryWait, TestWait, Arrive, ArriveDrop, ExpectTx, CompleteTx };
  Builder& builder = operation.builder();
  builder.kernel().hasAsyncAccesses = true;
  const size_t form = operation.requireOneOf({"init", "inval", "try_wait", "test_wait", "arrive",
                                              "arrive_drop", "expect_tx", "complete_tx"});
  operation.require("b64");
  operation.takeOneOf({"shared", "shared::cta", "shared::cluster"});
  operation.takeOneOf({"cta", "cluster"});
  if (form == TryWait || form == TestWait) return decodeMBarrierWait(operation);
  if (form == Arrive || form == ArriveDrop) return decodeArrive(operation, form == ArriveDrop);
  const Value address = readSharedAddress(operation, 0);
  if (form == Inval) {
    builder.emit(invalidateMBarrier, {}, RowList{address});
  } else if (form == Init) {
    builder.emit(initializeMBarrier, {}, RowList{address, operation.read(1, kU32)});
  } else {
    operation.take("relaxed");
    Value bytes = operation.read(1, kU32);
    if (form == CompleteTx)
      bytes = builder.compute(lanewise([](uint32_t x) { return -x; }), {bytes});
    builder.emit(signalMBarrier, RowList{Value{builder.newRows(1)}},
                 RowList{address, builder.constant(0), bytes});
  }
}

void decodeMapAddress(Operation& operation) {
  operation.take("shared::cluster");
  const Type type = operation.takeType();
  const auto map = []<typename T>(T address, uint32_t rank) -> T {
    return (address & ~T{~kOffsetBits}) | (rank + 1) << kRankShift;
  };
  operation.write(type, operation.compute(forBits(type, map),
                                          {operation.read(1, type), operation.read(2, kU32)}));
}

}  // namespace

SharedPlace placeOf(const Thread& thread, uint32_t address) {
  Block& own = *thread.warp.block;
  if (address >> kRankShift == 0) return {own, address};
  const uint32_t rank = (address >> kRankShift) - 1;
  if (rank >= own.cluster.blocks.size()) {
    thread.fault(
        CUDA_ERROR_ILLEGAL_ADDRESS,
        fmt::format("out-of-bounds shared address {:#x}: it is in block {} of a cluster of {}",
                    address, rank, own.cluster.blocks.size()));
  }
  return {*own.cluster.blocks[rank], address & kOffsetBits};
}

MBarrier& mbarrierAt(const Thread& thread, SharedPlace place) {
  const auto name = [&] {
    return fmt::format("offset {} of the shared memory of {}", place.offset,
                       place.block.launch.describeBlock(place.block.number));
  };
  MBarrier* mbarrier = findMBarrier(place.block, place.offset);
  if (!mbarrier) {
    thread.fault(
        CUDA_ERROR_LAUNCH_FAILED,
        "an uninitialized mbarrier: none has been set up, or it has been overwritten, at " +
            name());
  }
  const Ordering& ordering = thread.warp.block->ordering;
  if (ordering.follows(thread.warp.index, mbarrier->initialization)) return *mbarrier;
  const Agents& agents = place.block.ordering.agents();
  const auto [warp, clock] = mbarrier->initialization;
  if (!ordering.follows(thread.warp.index,
                        {agents.of(Role::Initializations, agents.indexOf(warp)), clock})) {
    thread.reportHazard(
        "an uninitialized mbarrier: no barrier orders this after the mbarrier.init at " + name());
  }
  return *mbarrier;
}

Event completeCopy(Block& block, MBarrier& mbarrier) {
  const Event event = block.ordering.now(Role::MBarrier, mbarrier.index);
  mbarrier.gathering.ordered.raise(event.agent, block.ordering.tick());
  return event;
}

void signal(const Thread& thread, MBarrier& mbarrier, int64_t arrivals, int64_t bytes) {
  const auto overflow = [&](std::string_view what) {
    thread.reportHazard(fmt::format("an mbarrier overflows: phase {} of the one at offset {} {}",
                                    mbarrier.phase, mbarrier.offset, what));
  };
  ++thread.warp.block->cluster.signals;
  mbarrier.pendingBytes += bytes;
  mbarrier.pendingArrivals -= arrivals;
  if (std::abs(mbarrier.pendingBytes) > MBarrier::kLimit) {
    overflow(fmt::format("has a tx-count of {}", mbarrier.pendingBytes));
  }
  if (mbarrier.pendingArrivals < 0) {
    overflow(fmt::format("gets more than its {} arrivals", mbarrier.expectedArrivals));
    mbarrier.pendingArrivals = 0;
  }
  if (arrivals != 0 && !mbarrier.isObserved) {
    overflow("gets an arrival before any thread has seen the phase before it complete");
  }
  if (mbarrier.pendingArrivals != 0 || mbarrier.pendingBytes != 0) return;
  ++mbarrier.phase;
  mbarrier.pendingArrivals = mbarrier.expectedArrivals;
  mbarrier.isObserved = false;
  mbarrier.completed = mbarrier.gathering;
}

Value readSharedAddress(Operation& operation, size_t index) {
  const Address address = operation.address(index, Space::Shared);
  const Value base = address.base.lowHalf();
  return address.offset == 0 ? base : addOffset(operation.builder(), base, address.offset);
}

Opcodes mbarrierOpcodes() { return {{"mbarrier", decodeMBarrier}, {"mapa", decodeMapAddress}}; }

}  // namespace salicon::gpusim
