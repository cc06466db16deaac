// CUDA's general schedule. A thread moves 16 bytes at a time, along the innermost results or along
// the terms of a reduction. A team of threads shares a reduction where results are too few to fill
// the GPU, and combines its sums by shuffles, in a fixed order.
#include <algorithm>

#include "backend/cuda/per_thread.h"
#include "backend/cuda/team.h"
#include "backend/schedule/section.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int kBlockThreads = 256;
constexpr int64_t kUnrolledTerms = 25;

/// Doubles a team from `size` while the GPU has room and each member keeps a few turns.
int growTeam(int size, Expr teams, Expr turns, const CudaTarget& target) {
  const int64_t wantedThreads = int64_t{target.multiprocessors} * 2 * kBlockThreads;
  while (size < kBlockThreads && teams.bounds().max * size < wantedThreads &&
         turns.bounds().max / size >= 16) {
    size *= 2;
  }
  return size;
}

/// Reduces with `termLanes` terms at a time for one result, or one term for a vector of results.
Vector reduce(Builder& b, const Section& section, const Selection& result, const Team& team,
              int termLanes) {
  const int lanes = result.lanes * termLanes;
  const RunningTotal total(b, section, lanes);
  const auto add = [&](const Coordinates& term) {
    total.add({result.at, always(), lanes}, term, false);
  };
  b.when(result.mask, [&] {
    if (team.size == 1 && termLanes == 1) {
      return b.loopNest("term", section.terms(), kUnrolledTerms, add);
    }
    const Expr vectors = floorDiv(elementCount(section.terms()), termLanes);
    b.loop("turn", ceilDiv(vectors, team.size), [&](Expr turn) {
      const Expr vector = turn * team.size + team.member(b.thread());
      b.when(less(vector, vectors), [&] {
        add(unflatten(vector * termLanes + kernel::lane(termLanes), section.terms()));
      });
    });
  });
  Vector sums = total.load();
  if (termLanes > 1) sums = b.combineLanes(section.combiner(), sums);
  return team.combine(b, section.combiner(), sums, kBlockThreads);
}

Mapping mapToTeams(Builder& b, const Section& section, Team team, int resultLanes, int termLanes) {
  const Expr vectors = floorDiv(elementCount(section.results()), resultLanes);
  const int teams = kBlockThreads / team.size;
  return {ceilDiv(vectors, teams), [=, &b, &section](Expr block) {
            const Expr vector = block * teams + team.index(b.thread());
            const Expr index = vector * resultLanes + kernel::lane(resultLanes);
            const Selection result{unflatten(index, section.results()), less(vector, vectors),
                                   resultLanes};
            std::optional<Vector> total;
            if (section.reduces()) total = reduce(b, section, result, team, termLanes);
            b.when(both(result.mask, less(team.member(b.thread()), 1)),
                   [&] { section.write({result.at, always(), resultLanes}, total); });
          }};
}

Mapping bestMapping(Lowering& lowering, const Section& section, const CudaTarget& target) {
  Builder& b = lowering.b;
  const Expr results = elementCount(section.results());
  const Expr terms = elementCount(section.terms());

  // Neighbouring threads take neighbouring results, so a team's members lie far apart.
  const int resultLanes = lanesFor(lowering, results);
  const int size = growTeam(1, floorDiv(results, resultLanes), terms, target);
  Mapping alongResults = mapToTeams(b, section, {size, kBlockThreads / size}, resultLanes, 1);
  if (terms.bounds().max < kWarpThreads) return alongResults;

  // Neighbouring threads take neighbouring terms: up to a warp of them, or more for a long row.
  const int termLanes = lanesFor(lowering, terms);
  const Expr vectors = floorDiv(terms, termLanes);
  int neighbours = 1;
  while (neighbours < kWarpThreads && neighbours < vectors.bounds().max) neighbours *= 2;
  const Mapping alongTerms =
      mapToTeams(b, section, {growTeam(neighbours, results, vectors, target), 1}, 1, termLanes);

  // Which way is contiguous shows only in a vector, so ask with the narrowest one.
  const auto scattered = [&](int ofResults, int ofTerms) {
    return countScatteredAccesses(b, mapToTeams(b, section, {}, ofResults, ofTerms), kBlockThreads);
  };
  return results.bounds().max == 1 || scattered(1, 2) < scattered(2, 1) ? alongTerms : alongResults;
}

}  // namespace

void lowerThreads(Lowering& lowering, const CudaTarget& target) {
  lowerSections(lowering, kBlockThreads,
                [&](const Section& section) { return bestMapping(lowering, section, target); });
}

}  // namespace salicon::cuda
