#include "tools/gpusim/execute/grid.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <exception>
#include <mutex>
#include <thread>

#include "tools/gpusim/execute/interpreter.h"
#include "tools/gpusim/hazards/global_checks.h"
#include "tools/gpusim/hazards/shared_checks.h"
#include "tools/gpusim/state/device_memory.h"
#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {
namespace {

uint32_t valueOf(Special special, const Warp& warp, uint32_t lane) {
  const Launch& launch = warp.block->launch;
  const int axis = static_cast<int>(special) % 3;
  if (special < Special::BlockSize) return launch.block.point(warp.index * kLanes + lane)[axis];
  if (special < Special::BlockIndex) return launch.block[axis];
  if (special < Special::GridSize) return warp.block->index[axis];
  if (special < Special::Lane) return launch.grid[axis];
  const LaneMask self = LaneMask{1} << lane;
  switch (special) {
    case Special::Lane:
      return lane;
    case Special::WarpIndex:
      return warp.index;
    case Special::LaneMaskEqual:
      return self;
    case Special::LaneMaskBelow:
      return self - 1;
    case Special::LaneMaskAtMost:
      return self | (self - 1);
    case Special::LaneMaskAbove:
      return ~(self | (self - 1));
    case Special::LaneMaskAtLeast:
      return ~(self - 1);
    case Special::DynamicSharedStart:
      return launch.kernel.staticSharedBytes;
    default:
      return launch.dynamicSharedBytes;
  }
}

/// The registers and memory of one block, on which a host thread runs blocks one after another.
class BlockRunner {
 public:
  BlockRunner(const Launch& launch, Releases& releases, GlobalHistories& histories)
      : launch_(launch),
        warpCount_((launch.block.volume() + kLanes - 1) / kLanes),
        localBytesOfWarp_(size_t{launch.kernel.localBytes} * kLanes),
        rows_(size_t{warpCount_} * launch.kernel.rowCount),
        shared_(allocateStorage(launch.sharedBytes())),
        local_(allocateStorage(warpCount_ * localBytesOfWarp_)),
        sharedChecks_(launch.sharedBytes()),
        globalChecks_(launch.buffers, histories),
        block_{launch, shared_.get(), Ordering(releases), &sharedChecks_, &globalChecks_} {
    for (uint32_t index = 0; index < warpCount_; ++index) {
      const Warp& warp =
          warps_.emplace_back(Warp{.rows = rows_.data() + size_t{index} * launch.kernel.rowCount,
                                   .block = &block_,
                                   .local = local_.get() + index * localBytesOfWarp_,
                                   .index = index});
      for (const auto& [row, value] : launch.kernel.constants) warp.rows[row].fill(value);
      for (const auto& [row, special] : launch.kernel.specials) {
        for (uint32_t lane = 0; lane < kLanes; ++lane) {
          warp.rows[row][lane] = valueOf(special, warp, lane);
        }
      }
    }
    block_.warps = warps_;
  }

  const Block& block() const { return block_; }

  void run(uint64_t index) {
    block_.index = launch_.grid.point(index);
    block_.number = index;
    block_.barriers = {};
    block_.ordering.startBlock(index);
    sharedChecks_.startBlock();
    std::memset(shared_.get(), kPoison, launch_.sharedBytes());
    std::memset(local_.get(), kPoison, warpCount_ * localBytesOfWarp_);
    for (Warp& warp : warps_) start(warp);
    do {
      for (Warp& warp : warps_) runWarp(warp);
    } while (openBarriers());
  }

 private:
  LaneMask lanesOf(const Warp& warp) const {
    const uint64_t threads = launch_.block.volume() - warp.index * kLanes;
    return threads >= kLanes ? kAllLanes : (LaneMask{1} << threads) - 1;
  }

  void start(Warp& warp) const {
    warp.alive = lanesOf(warp);
    warp.paths.assign(1, {0, warp.alive});
    warp.copies.clear();
    warp.landedCopies = 0;
    for (const auto& [row, special] : launch_.kernel.specials) {
      if (special >= Special::BlockIndex && special < Special::GridSize) {
        warp.rows[row].fill(valueOf(special, warp, 0));
      }
    }
  }

  const Instruction& awaitedBarrier(const Warp& warp) const {
    return launch_.kernel.code[warp.paths.front().next];
  }

  /// CUDA defines a barrier for the whole block only if every thread reaches that very one.
  void checkAllMeet() const {
    const uint32_t place = std::ranges::find_if(warps_, &Warp::alive)->paths.front().next;
    for (const Warp& warp : warps_) {
      LaneMask absent = lanesOf(warp);
      for (const Path& path : warp.paths) absent &= path.next == place ? ~path.lanes : kAllLanes;
      if (absent == 0) continue;
      const int lane = std::countr_zero(absent);
      return warp.reportHazard(
          CUDA_ERROR_LAUNCH_FAILED, launch_.kernel.code[place], lane,
          fmt::format("a barrier in divergent code: this thread {}",
                      (warp.alive >> lane & 1) != 0 ? "waits at another one" : "never reaches it"));
    }
  }

  /// Opens each barrier at which enough warps wait. Returns false once all warps have exited.
  bool openBarriers() {
    std::array<uint32_t, Block::kBarriers> waiting{};
    uint32_t live = 0;
    for (const Warp& warp : warps_) {
      if (warp.alive == 0) continue;
      ++live;
      ++waiting[awaitedBarrier(warp).mode];
    }
    if (live == 0) return false;

    bool opened = false;
    for (uint32_t number = 0; number < Block::kBarriers; ++number) {
      Barrier& barrier = block_.barriers[number];
      const uint32_t expected = barrier.expectedWarps != 0 ? barrier.expectedWarps : live;
      if (waiting[number] < expected) continue;
      if (launch_.findsHazards && barrier.expectedWarps == 0) checkAllMeet();
      block_.ordering.passBarrier();
      sharedChecks_.passBarrier();
      barrier = {.result = barrier.votes};
      opened = true;
      for (Warp& warp : warps_) {
        if (warp.alive != 0 && awaitedBarrier(warp).mode == number) leaveBarrier(warp);
      }
    }
    if (opened) return true;
    const Warp& stuck = *std::ranges::find_if(warps_, &Warp::alive);
    stuck.fault(CUDA_ERROR_LAUNCH_FAILED, awaitedBarrier(stuck), std::countr_zero(stuck.alive),
                "deadlock: a barrier waits for threads that never reach it");
  }

  const Launch& launch_;
  uint32_t warpCount_;
  size_t localBytesOfWarp_;
  std::vector<Row> rows_;
  Storage shared_;
  Storage local_;
  SharedChecks sharedChecks_;
  GlobalChecks globalChecks_;
  Block block_;
  std::vector<Warp> warps_;
};

}  // namespace

Outcome runGrid(const Launch& launch) {
  const uint64_t blocks = launch.grid.volume();
  std::atomic<uint64_t> nextBlock = 0;
  std::mutex mutex;
  Releases releases;
  GlobalHistories histories;
  Outcome outcome{.counters = {.launches = 1}};
  uint64_t hazardousBlock = blocks;
  std::exception_ptr fault;
  uint64_t faultingBlock = blocks;

  const auto work = [&] {
    // The calling program may flush denormals or round otherwise, and threads inherit that.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    uint64_t block = 0;
    try {
      BlockRunner runner(launch, releases, histories);
      const Block& state = runner.block();
      uint64_t firstHazardous = blocks;
      while ((block = nextBlock++) < blocks) {
        runner.run(block);
        if (state.hazard) firstHazardous = std::min(firstHazardous, block);
      }
      const std::lock_guard lock(mutex);
      outcome.counters += state.counters;
      if (firstHazardous < hazardousBlock) outcome.hazard = state.hazard;
      hazardousBlock = std::min(hazardousBlock, firstHazardous);
      for (const Touch& touch : state.globalChecks->touched()) {
        if (!touch.range.isEmpty()) outcome.touched.push_back(touch);
      }
    } catch (...) {
      nextBlock = blocks;
      const std::lock_guard lock(mutex);
      if (block < faultingBlock) fault = std::current_exception();
      faultingBlock = std::min(faultingBlock, block);
    }
    std::fesetenv(&environment);
  };

  std::vector<std::jthread> threads;
  while (threads.size() + 1 < std::min<uint64_t>(launch.hostThreads, blocks)) {
    threads.emplace_back(work);
  }
  work();
  threads.clear();
  if (fault) std::rethrow_exception(fault);
  return outcome;
}

}  // namespace salicon::gpusim
