// cp.async. A copy reads its source at once but lands only when its thread waits for it. Until then
// its destination holds poison, so that a missing wait spoils the result on every run.
#include <fmt/core.h>

#include <cstring>

#include "tools/gpusim/execute/access.h"
#include "tools/gpusim/execute/device_memory.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/lanewise.h"

namespace salicon::gpusim {
namespace {

constexpr uint32_t kLargestCopy = 16;

void copyBytes(void* to, const void* from, uint32_t bytes) {
  // A constant size makes the usual case one move.
  bytes == kLargestCopy ? std::memcpy(to, from, kLargestCopy) : std::memcpy(to, from, bytes);
}

/// Inputs: the source address, the destination address, and how many bytes each lane reads.
void startCopy(Warp& warp, const Instruction& instruction) {
  const uint32_t bytes = instruction.mode;
  const Row& destination = warp.input(instruction, 2);
  const Row& sourceBytes = warp.input(instruction, 3);
  PendingCopy& copy = warp.copies.emplace_back();
  copy.group = warp.committedGroups;
  copy.lanes = warp.active;
  copy.bytes = bytes;
  resolve(warp,
          {instruction, Access::Write, Space::Shared, warp.active, bytes, bytes, destination,
           destination, 0},
          copy.destination);
  const auto poison = Words4{} + kPoison * 0x01010101U;
  forEachLane(warp.active,
              [&](uint32_t lane) { copyBytes(copy.destination[lane], &poison, bytes); });

  for (LaneMask remaining = warp.active; remaining != 0;) {
    const uint32_t first = std::countr_zero(remaining);
    Access access = accessOf(warp, instruction, Access::Read, bytes);
    access.bytes = sourceBytes[first];
    LaneMask alike = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      alike |= (sourceBytes[lane] == access.bytes ? 1U : 0U) << lane;
    }
    access.lanes = remaining & alike;
    remaining &= ~alike;
    if (access.bytes > bytes) {
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, first,
                 fmt::format("cp.async of {} bytes with a source size of {}", bytes, access.bytes));
    }
    if (access.bytes == 0) continue;
    HostPointers sources;
    resolve(warp, access, sources);
    forEachLane(access.lanes,
                [&](uint32_t lane) { copyBytes(&copy.data[lane], sources[lane], access.bytes); });
  }
}

void commitGroup(Warp& warp, const Instruction& /*unused*/) {
  const LaneMask active = warp.active;
  for (uint32_t lane = 0; lane < kLanes; ++lane) warp.committedGroups[lane] += active >> lane & 1;
}

/// Lands the copies of all but each lane's `immediate` latest groups.
void waitForGroups(Warp& warp, const Instruction& instruction) {
  const auto mayRemain = static_cast<uint32_t>(instruction.immediate);
  for (PendingCopy& copy : warp.copies) {
    LaneMask due = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      due |= (warp.committedGroups[lane] - copy.group[lane] > mayRemain ? 1U : 0U) << lane;
    }
    due &= copy.lanes & warp.active;
    copy.lanes &= ~due;
    forEachLane(due, [&](uint32_t lane) {
      copyBytes(copy.destination[lane], &copy.data[lane], copy.bytes);
    });
  }
  std::erase_if(warp.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

void decodeStart(Operation& operation) {
  Builder& builder = operation.builder();
  const size_t policies = operation.take("L2::cache_hint") ? 1 : 0;
  operation.takeMemoryHints();
  if (operation.takeSpace() != Space::Shared || operation.takeSpace() != Space::Global) {
    refuse("this form is not implemented");
  }
  const uint64_t bytes = operation.literal(2);
  if (bytes != 4 && bytes != 8 && bytes != kLargestCopy) refuse("it must copy 4, 8 or 16 bytes");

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
  const Address destination = operation.address(0, Space::Shared);
  emitAccess(builder, vectorised<startCopy>(), operation.address(1, Space::Global), {},
             {addOffset(builder, destination.base.lowHalf(), destination.offset), sourceBytes})
      .mode = bytes;
}

void decodeCopy(Operation& operation) {
  enum Form : uint8_t { Commit, WaitAll, WaitGroup };
  operation.require("async");
  const std::optional<size_t> form =
      operation.takeOneOf({"commit_group", "wait_all", "wait_group"});
  if (!form) return decodeStart(operation);
  if (form != WaitGroup) operation.builder().emit(vectorised<commitGroup>());
  if (form == Commit) return;
  const uint64_t mayRemain = form == WaitGroup ? operation.literal(0) : 0;
  operation.builder().emit(vectorised<waitForGroups>()).immediate = mayRemain;
}

}  // namespace

Opcodes asyncCopyOpcodes() { return {{"cp", decodeCopy}}; }

}  // namespace salicon::gpusim
