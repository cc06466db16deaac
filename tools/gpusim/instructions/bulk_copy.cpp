// cp.async.bulk, of a run of bytes or of a box of a tensor. A copy is made, and its mbarrier
// signalled, at once. That it is asynchronous shows only in the hazards.
#include <algorithm>
#include <cstring>

#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/hazards/async_checks.h"
#include "tools/gpusim/instructions/float16.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/mbarrier.h"
#include "tools/gpusim/state/tensor_map.h"
#include "tools/gpusim/state/vectorise.h"

namespace salicon::gpusim {
namespace {

/// The inputs of a copy. `GlobalAddress` has two rows, and is a tensor map's if there is one. After
/// it come the size, or else the coordinates and any im2col offsets.
enum BulkInput : uint8_t { SharedAddress, MBarrierAddress, Receivers, GlobalAddress, Position = 5 };

/// The bits of a copy's `mode` above the rank of its tensor, which is 0 if it has none.
enum BulkMode : uint8_t { RankBits = 7, IsIm2col = 8, Multicasts = 16 };

constexpr uint32_t kTensorAlignment = 128;
constexpr uint32_t kWavefrontBytes = 128;

/// A copy as rows of equal length that follow one another in shared memory, before the swizzle.
struct Transfer {
  /// The part of a row that is inside the tensor.
  struct Span {
    uint64_t address = 0;
    uint32_t skippedBytes = 0;
    uint32_t bytes = 0;
  };

  std::vector<Span> rows;
  uint32_t rowBytes = 0;
  uint32_t swizzleBytes = 0;
  uint32_t alignment = kChunkBytes;
  bool roundsToTensorFloat = false;

  uint32_t bytes() const { return rows.size() * rowBytes; }
};

using Coordinates = std::array<int64_t, TensorMap::kMaxRank>;

Transfer::Span rowAt(const TensorMap& map, const Coordinates& at) {
  const int64_t first = std::max<int64_t>(at[0], 0);
  const int64_t end = std::min(at[0] + map.box[0], map.extent(0));
  if (first >= end) return {};
  uint64_t address = map.address + first * map.strides[0];
  for (uint32_t axis = 1; axis < map.rank; ++axis) {
    if (at[axis] < 0 || at[axis] >= map.extent(axis)) return {};
    address += at[axis] * map.strides[axis];
  }
  return {address, static_cast<uint32_t>((first - at[0]) * map.strides[0]),
          static_cast<uint32_t>((end - first) * map.strides[0])};
}

std::vector<Transfer::Span> rowsOfBox(const TensorMap& map, const Coordinates& start) {
  std::vector<Transfer::Span> rows;
  for (Coordinates at = start;;) {
    rows.push_back(rowAt(map, at));
    uint32_t axis = 1;
    for (; axis < map.rank; at[axis] = start[axis], ++axis) {
      at[axis] += map.traversalStrides[axis];
      if (at[axis] < start[axis] + map.box[axis]) break;
    }
    if (axis >= map.rank) return rows;
  }
}

/// The filter's base walks the bounding box from `base` on, and from one image into the next. Each
/// row is the pixel at the offsets from there.
std::vector<Transfer::Span> rowsOfColumn(const Thread& thread, const TensorMap& map,
                                         Coordinates base) {
  const uint32_t batch = map.rank - 1;
  const auto isPast = [&](uint32_t axis) {
    return base[axis] >= map.extent(axis) + map.upperCorner[axis - 1];
  };
  Coordinates offsets{};
  for (uint32_t axis = 1; axis < batch; ++axis) {
    if (base[axis] < map.lowerCorner[axis - 1] || isPast(axis)) {
      thread.fault(
          CUDA_ERROR_ILLEGAL_INSTRUCTION,
          fmt::format("an im2col copy starts at {} along axis {}, outside its bounding box",
                      base[axis], axis));
    }
    // An offset has as many bits as a corner.
    const uint32_t limit = 1 << 16 / (map.rank - 2);
    offsets[axis] = static_cast<uint16_t>(thread.input(Position + map.rank + axis - 1));
    if (offsets[axis] >= limit) {
      thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   fmt::format("an im2col offset of {} is not below {}", offsets[axis], limit));
    }
  }
  std::vector<Transfer::Span> rows(map.box[1]);
  for (Transfer::Span& row : rows) {
    Coordinates pixel = base;
    for (uint32_t axis = 1; axis < batch; ++axis) pixel[axis] += offsets[axis];
    row = rowAt(map, pixel);
    for (uint32_t axis = 1;; ++axis) {
      base[axis] += map.traversalStrides[axis];
      if (axis == batch || !isPast(axis)) break;
      base[axis] = map.lowerCorner[axis - 1];
    }
  }
  return rows;
}

TensorMap readTensorMap(const Thread& thread) {
  const uint64_t address = thread.wideInput(GlobalAddress);
  if (address % TensorMap::kAlignment != 0) {
    thread.fault(CUDA_ERROR_MISALIGNED_ADDRESS,
                 fmt::format("misaligned tensor map at {:#x}", address));
  }
  const auto map = readAs<TensorMap>(resolveSpan(thread.warp, thread.instruction, thread.lane,
                                                 Access::Read, address, sizeof(CUtensorMap)));
  const uint8_t mode = thread.instruction.mode;
  if (map.magic != TensorMap::kMagic || map.rank != (mode & RankBits) ||
      map.isIm2col != ((mode & IsIm2col) != 0)) {
    thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "the tensor map was not encoded, or not for this rank and mode");
  }
  if (map.swizzleBytes != 0 && map.rowBytes() != map.swizzleBytes) {
    thread.fault(CUDA_ERROR_NOT_SUPPORTED,
                 "a box whose rows are shorter than its swizzle is not simulated");
  }
  return map;
}

Transfer transferOf(const Thread& thread, Access::Direction inGlobalMemory) {
  if ((thread.instruction.mode & RankBits) == 0) {
    const uint64_t address = thread.wideInput(GlobalAddress);
    const uint32_t bytes = thread.input(Position);
    if ((address | bytes) % kChunkBytes != 0) {
      thread.fault(CUDA_ERROR_MISALIGNED_ADDRESS,
                   fmt::format("misaligned bulk copy of {} bytes at {:#x}", bytes, address));
    }
    return {{{address, 0, bytes}}, bytes};
  }
  const TensorMap map = readTensorMap(thread);
  Coordinates start{};
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    start[axis] = static_cast<int32_t>(thread.input(Position + axis));
  }
  if (start[0] * map.strides[0] % kChunkBytes != 0) {
    thread.fault(
        CUDA_ERROR_ILLEGAL_INSTRUCTION,
        fmt::format("a box starts at element {} of a row, which is not a multiple of 16 bytes",
                    start[0]));
  }
  if (inGlobalMemory == Access::Write && std::ranges::min(start) < 0) {
    thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk store starts at a negative coordinate");
  }
  return {map.isIm2col ? rowsOfColumn(thread, map, start) : rowsOfBox(map, start), map.rowBytes(),
          map.swizzleBytes, kTensorAlignment, map.roundsToTensorFloat};
}

/// Where each chunk of the transfer lies in shared memory. There are none if data is skipped.
std::vector<uint32_t> chunksOf(const Thread& thread, const Transfer& transfer, uint32_t start) {
  const uint32_t available = thread.warp.block->launch.sharedBytes();
  const bool isAligned = start % transfer.alignment == 0;
  if (!isAligned ||
      start + roundUp(transfer.bytes(), std::max(transfer.swizzleBytes, 1U)) > available) {
    thread.fault(isAligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS,
                 fmt::format("{} bulk copy of {} bytes at offset {} of {} bytes of shared memory",
                             isAligned ? "out-of-bounds" : "misaligned", transfer.bytes(), start,
                             available));
  }
  if (thread.warp.block->launch.skipsData()) return {};
  std::vector<uint32_t> offsets(transfer.bytes() / kChunkBytes);
  for (uint32_t chunk = 0; chunk < offsets.size(); ++chunk) {
    offsets[chunk] = swizzled(start + chunk * kChunkBytes, transfer.swizzleBytes);
  }
  return offsets;
}

void countBulkWavefronts(Block& block, const Transfer& transfer) {
  if (!block.launch.countsTransactions) return;
  const uint64_t wavefronts = roundUp(transfer.bytes(), kWavefrontBytes) / kWavefrontBytes;
  block.counters.sharedWavefronts += wavefronts;
  block.counters.sharedWavefrontsIdeal += wavefronts;
}

std::byte* resolveRow(const Thread& thread, Access::Direction direction, Transfer::Span row) {
  return resolveSpan(thread.warp, thread.instruction, thread.lane, direction, row.address,
                     row.bytes);
}

void deliver(const Thread& thread, const Transfer& transfer, const std::byte* data,
             std::span<const uint32_t> offsets, SharedPlace signalled) {
  Block& block = signalled.block;
  MBarrier& mbarrier = mbarrierAt(thread, signalled);
  const Event event = completeCopy(block, mbarrier);
  if (block.asyncChecks) {
    block.asyncChecks->write({{&thread.warp, 1}, thread.instruction, thread.lane, event, offsets});
    if (&block != thread.warp.block) {
      block.asyncChecks->visit(thread.warp, thread.instruction, thread.lane, event);
    }
  }
  for (const uint32_t offset : offsets) {
    std::memcpy(block.shared + offset, data, kChunkBytes);
    data += kChunkBytes;
  }
  countBulkWavefronts(block, transfer);
  signal(thread, mbarrier, 0, -int64_t{transfer.bytes()});
}

void loadInBulk(const Thread& thread) {
  const Transfer transfer = transferOf(thread, Access::Read);
  const SharedPlace destination = placeOf(thread, thread.input(SharedAddress));
  const SharedPlace signalled = placeOf(thread, thread.input(MBarrierAddress));
  const std::vector<uint32_t> offsets = chunksOf(thread, transfer, destination.offset);
  std::vector<uint32_t> words(offsets.size() * kChunkBytes / sizeof(uint32_t));
  auto* const data = reinterpret_cast<std::byte*>(words.data());
  for (size_t index = 0; index < transfer.rows.size(); ++index) {
    const Transfer::Span row = transfer.rows[index];
    if (row.bytes == 0) continue;
    const std::byte* const from = resolveRow(thread, Access::Read, row);
    if (offsets.empty()) continue;
    std::memcpy(data + index * transfer.rowBytes + row.skippedBytes, from, row.bytes);
  }
  if (transfer.roundsToTensorFloat) {
    for (uint32_t& word : words) word = nearestTensorFloat(word, false);
  }

  if ((thread.instruction.mode & Multicasts) == 0) {
    if (&destination.block != &signalled.block) {
      thread.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   "a bulk copy's mbarrier is not in the block of its destination");
    }
    return deliver(thread, transfer, data, offsets, signalled);
  }
  const std::vector<Block*>& blocks = thread.warp.block->cluster.blocks;
  const auto receivers = static_cast<uint16_t>(thread.input(Receivers));
  if (receivers >> blocks.size() != 0) {
    thread.fault(
        CUDA_ERROR_ILLEGAL_ADDRESS,
        fmt::format("a multicast to blocks {:#b} of a cluster of {}", receivers, blocks.size()));
  }
  forEachLane(receivers, [&](uint32_t rank) {
    deliver(thread, transfer, data, offsets, {*blocks[rank], signalled.offset});
  });
}

void storeInBulk(const Thread& thread) {
  Block& block = *thread.warp.block;
  const Transfer transfer = transferOf(thread, Access::Write);
  const std::vector<uint32_t> offsets = chunksOf(thread, transfer, thread.input(SharedAddress));
  std::vector<uint32_t> read;
  for (size_t index = 0; index < transfer.rows.size(); ++index) {
    const Transfer::Span row = transfer.rows[index];
    if (row.bytes == 0) continue;
    std::byte* const to = resolveRow(thread, Access::Write, row);
    if (offsets.empty()) continue;
    for (uint32_t done = 0; done < row.bytes; done += kChunkBytes) {
      read.push_back(offsets[(index * transfer.rowBytes + done) / kChunkBytes]);
      std::memcpy(to + done, block.shared + read.back(), std::min(kChunkBytes, row.bytes - done));
    }
  }
  countBulkWavefronts(block, transfer);
  if (!block.asyncChecks) return;
  block.asyncChecks->read({{&thread.warp, 1},
                           thread.instruction,
                           thread.lane,
                           block.ordering.now(Role::BulkStores, thread.warp.index),
                           read});
  thread.warp.bulkStores.issuedUntil = block.ordering.tick();
}

void loadForEachLane(Warp& warp, const Instruction& instruction) {
  forEachLane(warp.active, [&](uint32_t lane) { loadInBulk({warp, instruction, lane}); });
}

/// CUTLASS has every lane of a warp start the same store, which is as good as one.
void storeForEachLane(Warp& warp, const Instruction& instruction) {
  const uint32_t first = std::countr_zero(warp.active);
  forEachLane(warp.active, [&](uint32_t lane) {
    const auto differs = [&](RowIndex row) {
      return warp.rows[row][lane] != warp.rows[row][first];
    };
    if (lane == first || std::ranges::any_of(instruction.inputs(), differs)) {
      storeInBulk({warp, instruction, lane});
    }
  });
}

/// A load's operands are `[shared], [global], size, [mbarrier], {offsets}, receivers, policy`, and
/// a store's `[global], [shared], size, policy`. A tensor's coordinates, which come within its
/// brackets, replace the size.
void decodeBulkTransfer(Operation& operation) {
  Builder& builder = operation.builder();
  const size_t rank =
      operation.take("tensor") ? 1 + operation.requireOneOf({"1d", "2d", "3d", "4d", "5d"}) : 0;
  operation.take("tile");
  operation.takeMemoryHints();
  operation.require("global");
  operation.requireOneOf({"shared::cluster", "shared::cta"});
  const bool loads = operation.requireOneOf({"bulk_group", "mbarrier::complete_tx::bytes"}) == 1;
  const bool isIm2col = rank >= 3 && operation.take(loads ? "im2col" : "im2col_no_offs");
  const bool multicasts = loads && operation.take("multicast::cluster");

  const size_t global = loads ? 1 : 0;
  const size_t mbarrier = rank == 0 ? 3 : 2;
  const Address address = operation.address(global, Space::Global);
  RowList inputs{
      readSharedAddress(operation, 1 - global),
      loads ? readSharedAddress(operation, mbarrier) : builder.constant(0),
      multicasts ? operation.read(mbarrier + (isIm2col ? 2 : 1), kU32) : builder.constant(0),
      address.offset == 0 ? address.base : addOffset(builder, address.base, address.offset)};
  const auto append = [&](std::span<const ptx::Operand> operands, size_t count) {
    if (operands.size() != count) refuse("a vector has the wrong length");
    for (const ptx::Operand& operand : operands) inputs.append(operation.read(operand, kU32));
  };
  append(operation.operand(global).elements, rank);
  if (rank == 0) inputs.append(operation.read(2, kU32));
  if (isIm2col && loads) append(operation.elements(mbarrier + 1), rank - 2);
  if (isIm2col && !loads) inputs.insert(inputs.end(), rank - 2, builder.constant(0).low);
  builder.emit(loads ? loadForEachLane : storeForEachLane, {}, inputs).mode =
      rank | (isIm2col ? IsIm2col : 0) | (multicasts ? Multicasts : 0);
  builder.kernel().hasAsyncAccesses = true;
}

}  // namespace

void decodeBulkCopy(Operation& operation) {
  Builder& builder = operation.builder();
  if (operation.take("commit_group")) {
    builder.emit([](Warp& warp, const Instruction&) { warp.bulkStores.commit(); });
  } else if (operation.take("wait_group")) {
    operation.take("read");
    const Handler handler = [](Warp& warp, const Instruction& wait) {
      waitForAsyncGroups(warp, warp.bulkStores, wait.immediate, Role::BulkStores, warp.index);
    };
    builder.emit(handler).immediate = operation.literal(0);
  } else {
    decodeBulkTransfer(operation);
  }
}

}  // namespace salicon::gpusim
