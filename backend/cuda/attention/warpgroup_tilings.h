#pragma once

#include "backend/cuda/hopper/warpgroup.h"
#include "backend/cuda/tile/tiling.h"
#include "ir/plan/target_hooks.h"

namespace salicon::cuda {

/// The configuration of the `warpgroup_attention` template. M counts queries and N counts keys.
/// `registers` is one consumer's tile of scores, and `stages` are those of the keys and the values.
struct WarpgroupAttentionTiling : Tiling {
  int queryStages = 1;

  int consumers() const { return static_cast<int>(block.m / kWarpgroupRows); }

  static WarpgroupAttentionTiling from(const Config& config) {
    return {Tiling::from(config), static_cast<int>(config["query_stages"])};
  }
  Config toConfig() const {
    Config all = Tiling::config();
    all.settings.push_back({"query_stages", {queryStages}});
    return all;
  }
};

/// What a producer keeps beside two or three consumers.
inline int producerRegisters(int consumers, bool fetches) {
  return fetches ? (consumers == 2 ? 72 : 56) : (consumers == 2 ? 40 : 32);
}

KernelCandidates warpgroupAttentionCandidates(const KernelRequest& request,
                                              const CudaTarget& target);

}  // namespace salicon::cuda
