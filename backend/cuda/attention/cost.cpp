#include "backend/cuda/attention/cost.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/attention/tile_softmax.h"
#include "backend/cuda/tile/tile_cost.h"

namespace salicon::cuda {
namespace {

/// A maximum, a multiply-add, an exponential, a sum and half a conversion, and what is added to it.
double instructionsOfAScore(const AttentionShape& shape) {
  constexpr double kPlain = 4.5;
  constexpr double kForABias = 2;
  constexpr double kForACap = 5;
  return kPlain + (addsMask(shape.node()) ? kForABias : 0) + (shape.op().cap > 0 ? kForACap : 0);
}

}  // namespace

AttentionCost::AttentionCost(const AttentionShape& shape, const CudaTarget& target)
    : rates_(ratesOf(target)),
      heads_(upperBound(shape.heads())),
      rows_(upperBound(shape.rows())),
      rowsOfAQuery_(tilesIn(rows_, upperBound(shape.queries()))),
      keys_(upperBound(shape.keys())),
      bytesOfARow_(real(shape.bytesOfARow())),
      instructionsOfAScore_(instructionsOfAScore(shape)) {
  constexpr int kSamples = 16;
  const Expr query = Expr::symbol("%query", {0, upperBound(shape.queries())});
  const IndexRange seen = keysSeenBy(shape.node(), {query, query + 1});
  for (int i = 0; i < kSamples; ++i) {
    const Expr count = substitute(max(seen.end - seen.first, 1), [&](Expr symbol) {
      const int64_t most = symbol.bounds().max;
      return Expr(symbol == query ? most * (2 * i + 1) / (2 * int64_t{kSamples}) : most);
    });
    meanSeen_ += real(upperBound(count)) / kSamples;
    mostSeen_ = std::max(mostSeen_, real(upperBound(count)));
  }
  const double keysRead = std::min(real(keys_), mostSeen_ + real(upperBound(shape.queries())));
  memoryBytes_ = (real(heads_ * rows_) + real(shape.keyHeads()) * keysRead) * bytesOfARow_;
}

double AttentionCost::seconds(const AttentionDemands& demands) const {
  constexpr double kExponentialsPerCycle = 16;

  // A tile's queries see more keys together than any one of them, and whole tiles of those.
  const Tile& block = demands.block;
  const auto stepsFor = [&](double seen) {
    const double together = seen + real(block.m / rowsOfAQuery_ + block.n) / 2;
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
    const double work =
        rates_.overlap({demands.arithmeticCycles * idleness, instructions / schedulers,
                        scores / kExponentialsPerCycle * idleness,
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
