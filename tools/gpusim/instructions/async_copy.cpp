// cp.async. A copy reads its source at once but lands only when its thread waits for it,
// or hands it to an mbarrier. Until then
// its destination holds poison, so that a missing wait spoils the result on every run.
#include <cstring>
#include <utility>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/hazards/async_checks.h"
#include "tools/gpusim/hazards/shared_checks.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/mbarrier.h"
#include "tools/gpusim/state/device_memory.h"

namespace salicon::gpusim {
namespace {

/// Reads `sourceBytes` for each lane and fills the rest of its `Bytes` with zeros.
template <uint32_t Bytes>
void readSources(Warp& warp, const Instruction& instruction, const Row& sourceBytes,
                 std::byte* data) {
  for (LaneMask remaining = warp.active; remaining != 0;) {
    const uint32_t first = std::countr_zero(remaining);
    Access access = accessOf(warp, instruction, Access::Read, Bytes);
    access.bytes = sourceBytes[first];
    LaneMask alike = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      alike |= (sourceBytes[lane] == access.bytes ? 1U : 0U) << lane;
    }
    access.lanes = remaining & alike;
    remaining &= ~alike;
    if (access.bytes > Bytes) {
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, first,
                 "cp.async reads more than it writes");
    }
    HostPointers sources;
    if (access.bytes != 0) resolve(warp, access, sources);
    if (access.bytes == Bytes) {
      forEachLaneUnrolled(access.lanes, [&](uint32_t lane) {
        std::memcpy(data + lane * Bytes, sources[lane], Bytes);
      });
      continue;
    }
    forEachLane(access.lanes, [&](uint32_t lane) {
      std::memset(data + lane * Bytes, 0, Bytes);
      if (access.bytes != 0) std::memcpy(data + lane * Bytes, sources[lane], access.bytes);
    });
  }
}

/// Inputs: the source address, the destination address, and how many bytes each lane reads.
template <uint32_t Bytes>
void startCopy(Warp& warp, const Instruction& instruction) {
  PendingCopy& copy = warp.copies.emplace_back(warp.active, Bytes);
  SALICON_LANE_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) copy.group[lane] = warp.committedGroups[lane];
  const Row& to = warp.input(instruction, 2);
  resolve(
      warp,
      {instruction, Access::Write, Space::Shared, copy.lanes, Bytes, Bytes, to, to, 0, {}, true},
      copy.destination);
  forEachLaneUnrolled(copy.lanes,
                      [&](uint32_t lane) { std::memset(copy.destination[lane], kPoison, Bytes); });
  readSources<Bytes>(warp, instruction, warp.input(instruction, 3), copy.data.data());
}

void commitGroup(Warp& warp, const Instruction& /*unused*/) {
  const LaneMask active = warp.active;
  for (uint32_t lane = 0; lane < kLanes; ++lane) warp.committedGroups[lane] += active >> lane & 1;
}

template <uint32_t Bytes>
void deposit(PendingCopy& copy, LaneMask lanes) {
  copy.lanes &= ~lanes;
  forEachLaneUnrolled(lanes, [&](uint32_t lane) {
    std::memcpy(copy.destination[lane], &copy.data[lane * Bytes], Bytes);
  });
}

/// `event` is the landing, as those who may read the data learn of it.
void land(Warp& warp, PendingCopy& copy, LaneMask lanes, Event event) {
  Block& block = *warp.block;
  if (block.launch.findsHazards && event == block.ordering.now(Role::Warp, warp.index)) {
    block.sharedChecks->land(warp, copy, lanes);
  }
  if (block.asyncChecks) block.asyncChecks->land(copy, lanes, event);
  (copy.bytes == 16 ? deposit<16> : copy.bytes == 8 ? deposit<8> : deposit<4>)(copy, lanes);
}

void dropLandedCopies(Warp& warp) {
  std::vector<PendingCopy>& copies = warp.copies;
  while (warp.landedCopies < copies.size() && copies[warp.landedCopies].lanes == 0) {
    ++warp.landedCopies;
  }
  // Records are large, so those in flight move to the front only once they are the minority.
  if (4 * warp.landedCopies >= 3 * copies.size()) {
    copies.erase(copies.begin(), copies.begin() + std::exchange(warp.landedCopies, 0));
  }
}

/// Lands the copies of all but each lane's `immediate` latest groups.
void waitForGroups(Warp& warp, const Instruction& instruction) {
  const auto mayRemain = static_cast<uint32_t>(instruction.immediate);
  std::vector<PendingCopy>& copies = warp.copies;
  for (size_t index = warp.landedCopies; index < copies.size(); ++index) {
    PendingCopy& copy = copies[index];
    LaneMask due = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      due |= (warp.committedGroups[lane] - copy.group[lane] > mayRemain ? 1U : 0U) << lane;
    }
    if (due == 0) break;
    land(warp, copy, due & copy.lanes & warp.active,
         warp.block->ordering.now(Role::Warp, warp.index));
  }
  dropLandedCopies(warp);
}

/// `cp.async.mbarrier.arrive`, whose `mode` is the arrivals that each lane makes on balance. It
/// releases the copies, and none of the thread's other accesses.
void landOnMBarrier(Warp& warp, const Instruction& instruction) {
  const Row& addresses = warp.input(instruction, 0);
  for (LaneMask remaining = warp.active; remaining != 0;) {
    const Thread first{warp, instruction, static_cast<uint32_t>(std::countr_zero(remaining))};
    LaneMask alike = 0;
    forEachLane(remaining, [&](uint32_t lane) {
      alike |= (addresses[lane] == first.input(0) ? 1U : 0U) << lane;
    });
    remaining &= ~alike;
    MBarrier& mbarrier = mbarrierAt(first, {*warp.block, first.input(0)});
    const Event event = completeCopy(*warp.block, mbarrier);
    for (PendingCopy& copy : std::span(warp.copies).subspan(warp.landedCopies)) {
      land(warp, copy, copy.lanes & alike, event);
    }
    if (instruction.mode != 0) signal(first, mbarrier, std::popcount(alike), 0);
  }
  dropLandedCopies(warp);
}

void decodeLandOnMBarrier(Operation& operation) {
  operation.require("arrive");
  operation.require("b64");
  operation.takeSpace();
  const RowList inputs{readSharedAddress(operation, 0)};
  operation.builder().emit(landOnMBarrier, {}, inputs).mode = operation.take("noinc");
}

void decodeStart(Operation& operation) {
  Builder& builder = operation.builder();
  const size_t policies = operation.take("L2::cache_hint") ? 1 : 0;
  const bool bypassesL1 = operation.take("cg");
  operation.takeMemoryHints();
  if (operation.takeSpace() != Space::Shared || operation.takeSpace() != Space::Global) {
    refuse("this form is not implemented");
  }
  const uint64_t bytes = operation.literal(2);
  if (bytes != 4 && bytes != 8 && bytes != 16) refuse("it must copy 4, 8 or 16 bytes");
  const Handler handler = bytes == 16  ? vectorised<startCopy<16>>()
                          : bytes == 8 ? vectorised<startCopy<8>>()
                                       : vectorised<startCopy<4>>();

  Value sourceBytes = builder.constant(bytes);
  if (operation.operandCount() - policies > 3) {
    const auto unlessIgnored = [](uint32_t ignored, uint32_t size) {
      return ignored != 0 ? 0 : size;
    };
    const Value given = operation.read(3, kU32);
    sourceBytes = operation.isPredicate(3)
                      ? builder.compute(lanewise(unlessIgnored), {given, sourceBytes})
                      : given;
  }
  const Value to = readSharedAddress(operation, 0);
  emitAccess(builder, handler, operation.address(1, Space::Global), {}, {to, sourceBytes});
  builder.last().bypassesL1 = bypassesL1;
}

void decodeCopy(Operation& operation) {
  enum Form : uint8_t { Commit, WaitAll, WaitGroup };
  operation.require("async");
  if (operation.take("bulk")) return decodeBulkCopy(operation);
  if (operation.take("mbarrier")) return decodeLandOnMBarrier(operation);
  const std::optional<size_t> form =
      operation.takeOneOf({"commit_group", "wait_all", "wait_group"});
  if (!form) return decodeStart(operation);
  if (form != WaitGroup) operation.builder().emit(vectorised<commitGroup>());
  if (form == Commit) return;
  const uint64_t mayRemain = form == WaitGroup ? operation.literal(0) : 0;
  operation.builder().emit(vectorised<waitForGroups>()).immediate = mayRemain;
}

}  // namespace

void waitForAsyncGroups(Warp& warp, AsyncGroups& groups, uint32_t mayRemain, Role role,
                        uint32_t index) {
  if (groups.committed() <= groups.completed + mayRemain) return;
  groups.completed = groups.committed() - mayRemain;
  Ordering& ordering = warp.block->ordering;
  ordering.complete(warp.index, ordering.agents().of(role, index),
                    groups.commitClocks[groups.completed - 1]);
}

Opcodes asyncCopyOpcodes() { return {{"cp", decodeCopy}}; }

}  // namespace salicon::gpusim
