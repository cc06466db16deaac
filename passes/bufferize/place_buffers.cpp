// Placing the arena is a packing problem with no fast exact answer. Buffers are placed one by one
// in some order. While the result is above the lower bound, those that stick out go first next
// time, and in the end single buffers move at random.
#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <set>

#include "passes/bufferize/passes.h"
#include "passes/bufferize/usage.h"

namespace salicon {
namespace {

/// A buffer of the arena.
struct Block {
  Buffer* buffer;
  int firstStep;
  int lastStep;
  int64_t bytes;
  int64_t offset = 0;

  int64_t end() const { return offset + bytes; }
};

using Blocks = std::vector<Block>;

enum class Gap : uint8_t { Smallest, Lowest };

/// The start of a gap that fits between the blocks alive with this one, else their end. `placed` is
/// in order of offset.
int64_t findOffset(const Block& block, const Blocks& placed, Gap wanted) {
  int64_t end = 0;
  int64_t best = -1;
  int64_t bestGap = std::numeric_limits<int64_t>::max();
  for (const Block& other : placed) {
    if (other.lastStep < block.firstStep || block.lastStep < other.firstStep) continue;
    if (const int64_t gap = other.offset - end; gap >= block.bytes && gap < bestGap) {
      if (wanted == Gap::Lowest) return end;
      best = end;
      bestGap = gap;
    }
    end = std::max(end, other.end());
  }
  return best >= 0 ? best : end;
}

/// Returns the size of the arena.
int64_t placeInOrder(Blocks& blocks, Gap wanted) {
  Blocks placed;
  int64_t size = 0;
  for (Block& block : blocks) {
    block.offset = findOffset(block, placed, wanted);
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), block);
    size = std::max(size, block.end());
  }
  return size;
}

/// Largest first, since the small then fill the gaps that the large leave. Where that fails, those
/// alive where room is scarcest, the longest lived, or the earliest.
std::array<Blocks, 4> firstOrders(Blocks blocks, const std::vector<int64_t>& live) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::array<Blocks, 4> orders{blocks, blocks, blocks, blocks};
  std::vector<std::pair<int64_t, Block>> crowded;
  for (const Block& block : blocks) {
    crowded.emplace_back(
        *std::max_element(live.begin() + block.firstStep, live.begin() + block.lastStep + 1),
        block);
  }
  std::ranges::stable_sort(crowded, std::greater{}, &std::pair<int64_t, Block>::first);
  std::ranges::transform(crowded, orders[1].begin(), &std::pair<int64_t, Block>::second);
  std::ranges::stable_sort(orders[2], {},
                           [](const Block& it) { return it.firstStep - it.lastStep; });
  std::ranges::stable_sort(orders[3], {}, &Block::firstStep);
  return orders;
}

/// Takes and frees room step by step, as malloc would. That is less tight than the search, and
/// takes time in proportion to the blocks. Returns the size of the arena.
int64_t placeInOneSweep(Blocks blocks) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::ranges::stable_sort(blocks, {}, &Block::firstStep);
  std::map<int64_t, int64_t> gapsByStart;
  std::set<std::pair<int64_t, int64_t>> gapsByBytes;
  const auto addGap = [&](int64_t start, int64_t bytes) {
    if (bytes == 0) return;
    gapsByStart.emplace(start, bytes);
    gapsByBytes.emplace(bytes, start);
  };
  const auto takeGap = [&](int64_t start) {
    const int64_t bytes = gapsByStart.extract(start).mapped();
    gapsByBytes.erase({bytes, start});
    return bytes;
  };
  const auto release = [&](int64_t start, int64_t end) {
    if (gapsByStart.contains(end)) end += takeGap(end);
    if (auto below = gapsByStart.lower_bound(start); below != gapsByStart.begin()) {
      if (--below; below->first + below->second == start) start -= takeGap(below->first);
    }
    addGap(start, end - start);
  };

  addGap(0, std::numeric_limits<int64_t>::max());
  std::multimap<int, const Block*> aliveUntil;
  int64_t size = 0;
  for (Block& block : blocks) {
    while (!aliveUntil.empty() && aliveUntil.begin()->first < block.firstStep) {
      const Block* dead = aliveUntil.extract(aliveUntil.begin()).mapped();
      release(dead->offset, dead->end());
    }
    if (block.bytes == 0) continue;
    block.buffer->offset = block.offset = gapsByBytes.lower_bound({block.bytes, 0})->second;
    addGap(block.end(), takeGap(block.offset) - block.bytes);
    aliveUntil.emplace(block.lastStep, &block);
    size = std::max(size, block.end());
  }
  return size;
}

/// Returns the size of the arena. `live` has the bytes alive at each step.
int64_t placeBlocks(Blocks blocks, const std::vector<int64_t>& live, int64_t bound) {
  // An attempt takes time in the square of the number of blocks.
  constexpr size_t kMostBlocksSearched = 12'000;
  if (blocks.size() > kMostBlocksSearched) return placeInOneSweep(std::move(blocks));
  constexpr int64_t kEffort = 200'000'000;
  const int64_t attempts =
      std::clamp<int64_t>(kEffort / (1 + 8 * blocks.size() * blocks.size()), 1, 4096);

  std::array<Blocks, 4> orders = firstOrders(std::move(blocks), live);
  int64_t least = std::numeric_limits<int64_t>::max();
  Blocks best;
  // Of two orders that are as good it keeps the later, so that the search drifts.
  const auto isGoodEnough = [&](Blocks& order) {
    for (const Gap wanted : {Gap::Smallest, Gap::Lowest}) {
      const int64_t size = placeInOrder(order, wanted);
      if (size > least) continue;
      least = size;
      best = order;
      for (const Block& block : order) block.buffer->offset = block.offset;
      if (size - bound <= bound / 200) return true;
    }
    return false;
  };
  for (int64_t round = 0; round < std::min<int64_t>(attempts, 64); ++round) {
    for (Blocks& order : orders) {
      if (isGoodEnough(order)) return least;
      std::ranges::stable_partition(order, [&](const Block& it) { return it.end() > bound; });
    }
  }
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): every build is the same.
  for (int64_t attempt = 0; attempt < attempts && least - bound > bound / 50; ++attempt) {
    Blocks order = best;
    const Block moved = *(order.begin() + static_cast<ptrdiff_t>(random() % order.size()));
    std::erase_if(order, [&](const Block& it) { return it.buffer == moved.buffer; });
    order.insert(order.begin() + static_cast<ptrdiff_t>(random() % best.size()), moved);
    isGoodEnough(order);
  }
  return least;
}

/// No buffer of one entry is alive with one of another, so each entry is a problem of its own. The
/// status word, which is always alive, goes above them all.
void placeArena(Plan& plan) {
  const std::vector<int64_t> live = liveBytesOf(plan);
  plan.arenaLowerBoundBytes = std::ranges::max(live);
  Buffer* word = plan.statusWord ? &plan.buffers[*plan.statusWord] : nullptr;
  const int64_t wordBytes = word ? footprint(*word) : 0;
  plan.arenaBytes = 0;
  for (const EntryPlan& entry : plan.entries) {
    Blocks blocks;
    for (const BufferId id : entry.buffers) {
      Buffer& buffer = plan.buffers[id];
      if (buffer.region != Region::Arena || &buffer == word) continue;
      blocks.push_back({&buffer, buffer.firstStep, buffer.lastStep, footprint(buffer)});
    }
    const int64_t size =
        placeBlocks(std::move(blocks), live, plan.arenaLowerBoundBytes - wordBytes);
    plan.arenaBytes = std::max(plan.arenaBytes, size);
  }
  if (word) word->offset = plan.arenaBytes;
  plan.arenaBytes += wordBytes;
}

/// Lays out one after another, from `start`, the region's buffers that `isNext` picks. Returns
/// their end.
int64_t append(Plan& plan, Region region, int64_t start, const auto& isNext) {
  for (Buffer& buffer : plan.buffers) {
    if (buffer.region != region || !std::invoke(isNext, buffer)) continue;
    buffer.offset = start;
    start += footprint(buffer);
  }
  return start;
}

}  // namespace

void placeBuffers(Plan& plan) {
  const auto hasContents = [](const Buffer& buffer) { return buffer.contents.data() != nullptr; };
  plan.weightsBytes = append(plan, Region::Weights, 0, [](const Buffer&) { return true; });
  plan.zeroedStateBytes = append(plan, Region::State, 0, std::not_fn(&Buffer::startsEmpty));
  plan.stateBytes = append(plan, Region::State, plan.zeroedStateBytes, &Buffer::startsEmpty);
  plan.initialBytes = append(plan, Region::Variables, 0, hasContents);
  plan.variablesBytes = plan.initialBytes;
  std::set<const Buffer*> sums;
  for (const EntryPlan& entry : plan.entries) {
    for (const BufferId id : entry.gradientSums) {
      if (!sums.insert(&plan.buffers[id]).second) continue;
      plan.buffers[id].offset = plan.variablesBytes;
      plan.variablesBytes += footprint(plan.buffers[id]);
    }
  }
  plan.variablesBytes = append(plan, Region::Variables, plan.variablesBytes, [&](const Buffer& it) {
    return !hasContents(it) && !sums.contains(&it);
  });
  placeArena(plan);
}

}  // namespace salicon
