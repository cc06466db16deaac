#include "backend/cuda/attention/cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cuda/tile/tile_cost.h"

namespace salicon::cuda {
namespace {

/// A maximum, a multiply-add, an exponential, a sum and half a conversion, and what is added to it.
double instructionsOfAScore(const Attention& op, const MaskUse& masks) {
  constexpr double kPlain = 4.5;
  constexpr double kForAMask = 2;
  constexpr double kForACap = 5;
  return kPlain + (masks.loads ? kForAMask : 0) + (op.cap > 0 ? kForACap : 0);
}

}  // namespace

AttentionCost::AttentionCost(const AttentionShape& shape, const RunSize& size,
                             const CudaTarget& target)
    : rates_(ratesOf(target)),
      heads_(size(shape.heads())),
      rows_(size(shape.rows())),
      rowsOfAQuery_(tilesIn(rows_, size(shape.queries()))),
      keys_(size(shape.keys())),
      bytesOfARow_(real(shape.bytesOfARow())),
      masks_(maskUseOf(shape.node())),
      instructionsOfAScore_(instructionsOfAScore(shape.op(), masks_)) {
  constexpr int kSamples = 16;
  const Expr query = Expr::symbol("%query", {0, size(shape.queries())});
  const IndexRange seen = keysSeenBy(shape.node(), {query, query + 1});
  for (int i = 0; i < kSamples; ++i) {
    const Expr count = substitute(max(seen.end - seen.first, 1), [&](Expr symbol) {
      const int64_t most = size(symbol);
      return Expr(symbol == query ? most * (2 * i + 1) / (2 * int64_t{kSamples}) : most);
    });
    meanSeen_ += real(upperBound(count)) / kSamples;
    mostSeen_ = std::max(mostSeen_, real(upperBound(count)));
  }
  const double keysRead = std::min(real(keys_), mostSeen_ + real(size(shape.queries())));
  memoryBytes_ =
      (real(heads_ * rows_) + real(size(AttentionShape(shape.node()).heads())) * keysRead) *
      bytesOfARow_;
}

double AttentionCost::seconds(const AttentionDemands& demands) const {
  constexpr double kExponentialsPerCycle = 16;

  // A tile's queries see more keys together than any one of them, and whole tiles of those.
  const Tile& block = demands.block;
  const auto stepsFor = [&](double seen) {
    const int64_t queries = tilesIn(block.m, rowsOfAQuery_);
    const double together = seen + real(queries + block.n - std::gcd(queries, block.n)) / 2;
    const double all = real(tilesIn(keys_, block.n));
    const double steps = seen < real(keys_) ? std::min(together / real(block.n), all) : all;
    return demands.splits > 1 ? std::ceil(steps / demands.splits) : steps;
  };

  // The blocks of a multiprocessor hide one another's waits.
  const double multiprocessors = rates_.peak.multiprocessors;
  const double blocks = real(tiles(block.m) * demands.splits) / multiprocessors;
  const double scores = real(block.m * block.n);
  const double fetched = real(block.n) * bytesOfARow_;
  const double fetching =
      fetched / rates_.cacheBytesPerCycle(std::min(blocks, 1.0) * multiprocessors);
  const auto cyclesOfAStep = [&](double resident) {
    const double schedulers = std::min(real(demands.warps) * resident, real(kSchedulers));
    const double idleness = kSchedulers / schedulers;
    const double instructions =
        demands.instructions + scores * instructionsOfAScore_ / kWarpThreads;
    // The published times of FlashAttention 2 and 3 are about the sum of these two.
    const double computing = demands.arithmeticCycles + scores / kExponentialsPerCycle;
    const double work =
        rates_.overlap({computing * idleness, instructions / schedulers,
                        (demands.sharedBytes + fetched) / kSharedBytesPerCycle, fetching});
    return std::max(work + demands.stalls / resident, demands.latency / resident);
  };

  // Tiles of one length come in whole waves. Others even out, since the longest start first.
  const double resident = std::min(std::ceil(blocks), real(demands.resident));
  const double joining = (kLatenciesToArrive + 1) * rates_.sustained.latency;
  const double ends = demands.ends + (demands.splits > 1 ? joining : 0);
  const double waves = meanSeen_ < mostSeen_ ? std::max(blocks, 1.0) : std::ceil(blocks);
  const double all = waves * (stepsFor(meanSeen_) * cyclesOfAStep(resident) + ends / resident);
  const double longest = stepsFor(mostSeen_) * cyclesOfAStep(1) + ends;
  return rates_.kernelSeconds(demands.start + fetching + std::max(all, longest), memoryBytes_);
}

}  // namespace salicon::cuda
