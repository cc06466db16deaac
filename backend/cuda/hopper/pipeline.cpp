#include "backend/cuda/hopper/pipeline.h"

#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {

using kernel::Address;
using kernel::Builder;
using kernel::Intrinsic;

Mbarriers::Mbarriers(Builder& b, const std::string& name, int count, int arrivals)
    : b_(b), array_(b.declare(name, kernel::Space::Shared, DType::U64, count)) {
  b.when(less(b.thread(), count), [&] {
    b.emit(Intrinsic{"initBarrier", {arrivals}, {(*this)[b.thread()]}});
    b.emit(Intrinsic{"publishBarriers"});
  });
}

// A new barrier counts the phase before its first as complete.
void Mbarriers::wait(Expr index, Expr phases) const {
  b_.emit(Intrinsic{"waitAtBarrier", {}, {(*this)[index]}, {mod(phases + 1, 2)}});
}

void Mbarriers::arrive(Expr index) const {
  b_.emit(Intrinsic{"arriveAtBarrier", {}, {(*this)[index]}});
}

Pipeline::Pipeline(Builder& b, const std::string& name, int stages, const Parties& parties)
    : b_(b),
      stages_(stages),
      clusterBlocks_(parties.clusterBlocks),
      full_(b, name + "Full", stages, parties.producers),
      empty_(b, name + "Empty", stages, parties.consumerWarps * parties.clusterBlocks) {}

void Pipeline::acquire(Expr position) const {
  empty_.wait(mod(position, stages_), floorDiv(position, stages_));
}

Address Pipeline::expect(Expr position, int64_t bytes) const {
  const Address barrier = full_[mod(position, stages_)];
  b_.emit(Intrinsic{"arriveExpecting", {bytes}, {barrier}});
  return barrier;
}

void Pipeline::commit(Expr position) const {
  b_.emit(Intrinsic{"holdForCopies", {}, {full_[mod(position, stages_)]}});
  full_.arrive(mod(position, stages_));
}

void Pipeline::wait(Expr position) const {
  full_.wait(mod(position, stages_), floorDiv(position, stages_) + 1);
}

void Pipeline::release(Expr position) const {
  const Expr lane = mod(b_.thread(), kWarpThreads);
  b_.when(less(lane, clusterBlocks_), [&] {
    if (clusterBlocks_ == 1) return empty_.arrive(mod(position, stages_));
    b_.emit(Intrinsic{"arriveAtBarrier", {}, {empty_[mod(position, stages_)]}, {lane}});
  });
}

void specialize(Builder& b, const Roles& roles, const std::function<void()>& produce,
                const std::function<void(Expr consumer)>& consume) {
  constexpr int kRegisterStep = 8;
  constexpr int kMostRegisters = 248;
  const int warpgroups = 1 + roles.consumers;
  const int evenShare = kRegisterFile / roles.threads() / kRegisterStep * kRegisterStep;
  const bool movesRegisters = roles.producerRegisters > 0 && evenShare < kMostRegisters;
  const int consumerRegisters = (evenShare * warpgroups - roles.producerRegisters) /
                                roles.consumers / kRegisterStep * kRegisterStep;

  roles.clusterBlocks > 1 ? b.emit(Intrinsic{"syncCluster"}) : b.barrier();
  b.emit(Intrinsic{"awaitPredecessor"});
  const Expr warp = b.bind("warp", b.define(Intrinsic{"warpIndex"}, {}, DType::I32, 1),
                           warpgroups * kWarpgroupWarps);

  // The consumers come first, so that a team's threads start at a multiple of its size.
  const int consumerWarps = roles.consumers * kWarpgroupWarps;
  const int teamThreads = roles.consumersInATeam * kWarpgroupThreads;
  const auto leave = [&] {
    // A block's barriers must outlast the others' arrivals at them.
    if (roles.clusterBlocks > 1) b.emit(Intrinsic{"syncCluster"});
    b.emit(Intrinsic{"leaveKernel"});
  };
  b.when(lessEqual(consumerWarps, warp), [&] {
    if (movesRegisters) b.emit(Intrinsic{"shrinkRegisters", {roles.producerRegisters}});
    b.among({1 + roles.consumers, kWarpgroupThreads}, mod(b.thread(), kWarpgroupThreads), [&] {
      if (roles.allThreadsProduce) return produce();
      b.when(less(warp, consumerWarps + 1), [&] {
        b.when(b.holds("elected", b.define(Intrinsic{"isElected"}, {}, DType::Bool, 1)), produce);
      });
    });
    leave();
  });
  if (movesRegisters) b.emit(Intrinsic{"growRegisters", {consumerRegisters}});
  const Expr consumer = b.bind("consumer", floorDiv(warp, kWarpgroupWarps), roles.consumers);
  b.among({1 + floorDiv(consumer, roles.consumersInATeam), teamThreads},
          mod(b.thread(), teamThreads), [&] { consume(consumer); });
  leave();
}

}  // namespace salicon::cuda
