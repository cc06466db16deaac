#include "tools/gpusim/execute/grid.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "tools/gpusim/execute/schedule.h"
#include "tools/gpusim/hazards/async_checks.h"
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
  if (special < Special::BlockInCluster) return launch.grid[axis];
  if (special < Special::ClusterSize) return warp.block->index[axis] % launch.cluster()[axis];
  if (special < Special::ClusterIndex) return launch.cluster()[axis];
  if (special < Special::ClusterGridSize) return warp.block->index[axis] / launch.cluster()[axis];
  if (special < Special::Lane) return launch.clusters()[axis];
  const LaneMask self = LaneMask{1} << lane;
  switch (special) {
    case Special::Lane:
      return lane;
    case Special::RankInCluster:
      return warp.block->ordering.agents().rank;
    case Special::BlocksInCluster:
      return launch.cluster().volume();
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

bool differsAmongBlocks(Special special) {
  const auto isOneOf = [&](Special first) {
    return static_cast<int>(special) / 3 == static_cast<int>(first) / 3;
  };
  return isOneOf(Special::BlockIndex) || isOneOf(Special::BlockInCluster) ||
         isOneOf(Special::ClusterIndex);
}

/// The registers and memory of one block, in which a host thread runs blocks one after another.
class BlockSlot {
 public:
  /// Becomes the next block of `cluster`.
  BlockSlot(const Launch& launch, Cluster& cluster, Releases& releases, GlobalChecks& globalChecks)
      : launch_(launch),
        warpCount_((launch.block.volume() + kLanes - 1) / kLanes),
        localBytesOfWarp_(size_t{launch.kernel.localBytes} * kLanes),
        rows_(size_t{warpCount_} * launch.kernel.rowCount),
        shared_(allocateStorage(launch.sharedBytes())),
        local_(allocateStorage(warpCount_ * localBytesOfWarp_)),
        sharedChecks_(launch.sharedBytes()),
        block_{launch,
               cluster,
               shared_.get(),
               Ordering(releases, cluster.clock,
                        {static_cast<uint32_t>(launch.cluster().volume()),
                         static_cast<uint32_t>(cluster.blocks.size()), warpCount_}),
               &sharedChecks_,
               &globalChecks,
               launch.findsHazards && launch.kernel.hasAsyncAccesses ? &asyncChecks_ : nullptr} {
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
    cluster.blocks.push_back(&block_);
  }

  void start(uint64_t number) {
    block_.index = launch_.blockAt(number);
    block_.number = number;
    block_.barriers = {};
    block_.mbarriers.clear();
    block_.spareRegisters = 0;
    block_.counters = {.blocks = 1};
    block_.profile = {};
    block_.ordering.startBlock(number);
    sharedChecks_.startBlock();
    if (block_.asyncChecks) asyncChecks_.startBlock();
    std::memset(shared_.get(), kPoison, launch_.sharedBytes());
    std::memset(local_.get(), kPoison, warpCount_ * localBytesOfWarp_);
    for (Warp& warp : warps_) start(warp);
  }

 private:
  void start(Warp& warp) const {
    warp.alive = launch_.lanesOf(warp.index);
    warp.paths.assign(1, {0, warp.alive});
    warp.copies.clear();
    warp.landedCopies = 0;
    warp.arrivedAtCluster = warp.passedCluster = 0;
    warp.registers = launch_.kernel.registers;
    warp.bulkStores = warp.multiplies = {};
    warp.multiplyFences = 0;
    warp.operations = warp.roundTrips = 0;
    warp.isLoading = false;
    warp.watched.assign(launch_.kernel.watchedRegisters, {});
    for (const auto& [row, special] : launch_.kernel.specials) {
      if (differsAmongBlocks(special)) warp.rows[row].fill(valueOf(special, warp, 0));
    }
  }

  const Launch& launch_;
  uint32_t warpCount_;
  size_t localBytesOfWarp_;
  std::vector<Row> rows_;
  Storage shared_;
  Storage local_;
  SharedChecks sharedChecks_;
  Block block_;
  AsyncChecks asyncChecks_{block_};
  std::vector<Warp> warps_;
};

BlockProfile profileOf(const Block& block) {
  BlockProfile profile = block.profile;
  profile.tensorCoreFlops = block.counters.tensorCoreFlops;
  profile.warpgroupFlops = block.counters.warpgroupFlops;
  profile.specialFunctions = block.counters.specialFunctions;
  profile.sharedWavefronts = block.counters.sharedWavefronts;
  for (Warp& warp : block.warps) {
    warp.endRoundTrip();
    profile.operations += warp.operations;
    profile.busiestWarpOperations = std::max(profile.busiestWarpOperations, warp.operations);
    profile.busiestWarpRoundTrips = std::max(profile.busiestWarpRoundTrips, warp.roundTrips);
  }
  return profile;
}

/// The work of some blocks, and the most that one of them did.
struct Tally {
  Counters sum;
  uint64_t mostInstructions = 0;
  uint64_t mostTensorCoreFlops = 0;

  void add(const Tally& other) {
    sum += other.sum;
    mostInstructions = std::max(mostInstructions, other.mostInstructions);
    mostTensorCoreFlops = std::max(mostTensorCoreFlops, other.mostTensorCoreFlops);
  }
};

/// Runs clusters one after another on one host thread.
struct ClusterRunner {
  ClusterRunner(const Launch& launch, Releases& releases, GlobalHistories& histories)
      : globalChecks(launch.buffers, histories) {
    while (slots.size() < launch.cluster().volume()) {
      slots.emplace_back(launch, cluster, releases, globalChecks);
    }
  }

  void run(uint64_t index) {
    cluster.gathering.clear();
    for (size_t rank = 0; rank < slots.size(); ++rank)
      slots[rank].start(index * slots.size() + rank);
    runCluster(cluster);
    for (const Block* block : cluster.blocks) {
      if (block->asyncChecks) block->asyncChecks->checkVisits();
      tally.add({block->counters, block->counters.instructions, block->counters.tensorCoreFlops});
      if (block->launch.profile) ++profiles[profileOf(*block)];
    }
    for (const Block* block : cluster.blocks) {
      if (hazard || !block->hazard) continue;
      hazard = block->hazard;
      hazardousCluster = index;
    }
  }

  GlobalChecks globalChecks;
  Cluster cluster;
  std::deque<BlockSlot> slots;
  Tally tally;
  BlockProfiles profiles;
  std::optional<Error> hazard;
  uint64_t hazardousCluster = ~uint64_t{0};
};

}  // namespace

Outcome runGrid(const Launch& launch) {
  const uint64_t clusters = launch.clusters().volume();
  const uint32_t stride = launch.profile ? launch.profile->clusterStride : 1;
  std::atomic<uint64_t> nextCluster = 0;
  std::mutex mutex;
  Releases releases;
  GlobalHistories histories;
  Outcome outcome;
  Tally tally;
  Footprint read;
  Footprint written;
  uint64_t hazardousCluster = clusters;
  std::exception_ptr fault;
  uint64_t faultingCluster = clusters;

  const auto work = [&] {
    // The calling program may flush denormals or round otherwise, and threads inherit that.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    uint64_t cluster = 0;
    try {
      ClusterRunner runner(launch, releases, histories);
      while ((cluster = nextCluster.fetch_add(stride)) < clusters) runner.run(cluster);
      const std::lock_guard lock(mutex);
      tally.add(runner.tally);
      for (const auto& [profile, count] : runner.profiles) outcome.blocks[profile] += count;
      read.include(runner.cluster.read);
      written.include(runner.cluster.written);
      if (runner.hazardousCluster < hazardousCluster) outcome.hazard = runner.hazard;
      hazardousCluster = std::min(hazardousCluster, runner.hazardousCluster);
      for (const Touch& touch : runner.globalChecks.touched()) {
        if (!touch.range.isEmpty()) outcome.touched.push_back(touch);
      }
    } catch (...) {
      nextCluster = clusters;
      const std::lock_guard lock(mutex);
      if (cluster < faultingCluster) fault = std::current_exception();
      faultingCluster = std::min(faultingCluster, cluster);
    }
    std::fesetenv(&environment);
  };

  std::vector<std::jthread> threads;
  while (threads.size() + 1 < std::min<uint64_t>(launch.hostThreads, clusters)) {
    threads.emplace_back(work);
  }
  work();
  threads.clear();
  if (fault) std::rethrow_exception(fault);

  outcome.counters = tally.sum += {.launches = 1,
                                   .distinctBytesRead = read.bytes(),
                                   .distinctBytesWritten = written.bytes(),
                                   .busiestBlockInstructions = tally.mostInstructions,
                                   .busiestBlockTensorCoreFlops = tally.mostTensorCoreFlops};
  for (const auto& [range, writes] : outcome.touched) {
    if (writes) launch.memory.nearest(range.first)->writtenByKernels.include(range);
  }
  return outcome;
}

}  // namespace salicon::gpusim
