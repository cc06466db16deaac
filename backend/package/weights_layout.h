#pragma once

#include <cstdint>
#include <vector>

#include "backend/package/library.h"

namespace salicon {

/// How the blob holds the weights of all a library's plans. It starts with the first plan's, as
/// that plan lays them out. Each later plan adds only those that no earlier one has.
struct WeightsLayout {
  struct Stored {
    int64_t offset;
    const Buffer* buffer;
  };
  /// Bytes of the blob, and where they go among a plan's own weights.
  struct Range {
    int64_t from;
    int64_t to;
    int64_t bytes;
  };
  using Ranges = std::vector<Range>;

  std::vector<Stored> stored;
  int64_t bytes = 0;
  /// For each plan.
  std::vector<Ranges> ranges;
};

WeightsLayout layOutWeights(std::span<const TargetPlan> plans);

}  // namespace salicon
