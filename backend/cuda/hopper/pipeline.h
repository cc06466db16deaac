#pragma once

#include <functional>
#include <string>

#include "ir/kernel/builder.h"

// Warp specialisation: a producer that fills stages of shared memory, and consumers that use them.
namespace salicon::cuda {

inline constexpr int kWarpgroupWarps = 4;
inline constexpr int kWarpgroupThreads = 128;

/// An array of mbarriers. A phase of one completes when `arrivals` threads have arrived.
class Mbarriers {
 public:
  /// Declares them, and initialises them for `specialize` to publish.
  Mbarriers(kernel::Builder& b, const std::string& name, int count, int arrivals);

  kernel::Address operator[](Expr index) const { return {array_, index}; }
  /// Waits until `phases` of its phases are complete. It must have fewer than `phases` + 1, and no
  /// fewer than `phases` - 1, since only the parity is tested.
  void wait(Expr index, Expr phases) const;
  void arrive(Expr index) const;

 private:
  kernel::Builder& b_;
  kernel::ArrayId array_;
};

/// The barriers of a ring of stages. Both sides count the stages that have gone through it, and
/// name a stage by that *position*.
class Pipeline {
 public:
  struct Parties {
    /// The threads that call `expect` or `commit` for each stage.
    int producers = 1;
    /// Those of one block that call `release`.
    int consumerWarps = kWarpgroupWarps;
    /// Each block's producer writes into all the blocks of its cluster.
    int clusterBlocks = 1;
  };
  Pipeline(kernel::Builder& b, const std::string& name, int stages, const Parties& parties);

  /// Waits until the consumers have released what the stage held before.
  void acquire(Expr position) const;
  /// For the thread that starts bulk copies: returns the barrier that their `bytes` are to reach.
  kernel::Address expect(Expr position, int64_t bytes) const;
  /// For a thread that has stored its share of the stage, or started `cp.async` copies of it.
  void commit(Expr position) const;

  /// Waits until the stage is full.
  void wait(Expr position) const;
  /// For all threads of a warp whose `wgmma` on the stage are complete.
  void release(Expr position) const;

 private:
  kernel::Builder& b_;
  int stages_;
  int clusterBlocks_;
  Mbarriers full_;
  Mbarriers empty_;
};

/// A block of one producer warpgroup and some consumer warpgroups.
struct Roles {
  int consumers = 2;
  /// The consumers that `barrier` and `arrive` wait for together, and that `thread()` counts.
  int consumersInATeam = 1;
  /// A multiple of 8 that the producer keeps while the consumers take the rest, or 0 for an even
  /// share.
  int producerRegisters = 0;
  /// Otherwise one thread alone produces.
  bool allThreadsProduce = false;
  int clusterBlocks = 1;

  int threads() const { return (1 + consumers) * kWarpgroupThreads; }
};

/// Builds the rest of the kernel, once all its Mbarriers are made. No buffer may be touched before.
/// `consume` is given the index of its warpgroup among the consumers.
void specialize(kernel::Builder& b, const Roles& roles, const std::function<void()>& produce,
                const std::function<void(Expr consumer)>& consume);

}  // namespace salicon::cuda
