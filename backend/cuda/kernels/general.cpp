// CUDA's fallback. A thread moves 16 bytes at a time, along the innermost results or along
// the terms of a reduction. A team of threads shares a reduction where results are too few to fill
// the GPU, and combines its sums by shuffles, in a fixed order.
#include <algorithm>

#include "backend/common/loop_nest.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int kBlockThreads = 256;
constexpr int64_t kUnrolledTerms = 25;

/// Doubles a team from `size` while the GPU has room and each member keeps a few iterations.
int growTeam(int size, Expr teams, Expr tripCount, const CudaTarget& target) {
  const int64_t wantedThreads = int64_t{target.multiprocessors} * 2 * kBlockThreads;
  while (size < kBlockThreads && teams.bounds().max * size < wantedThreads &&
         tripCount.bounds().max / size >= 16) {
    size *= 2;
  }
  return size;
}

/// Reduces with `termLanes` terms at a time for one result, or one term for a vector of results.
Vector reduce(Builder& b, const LoopNest& nest, const MaskedIndex& result, const Team& team,
              int termLanes) {
  const int lanes = result.lanes * termLanes;
  const kernel::Ref total = b.variable("total", nest.identity(lanes));
  const auto add = [&](const Coordinates& term) {
    total = nest.accumulate(total, {result.at, always(), lanes}, term, false);
  };
  b.when(result.mask, [&] {
    if (team.size == 1 && termLanes == 1) {
      return b.loopNest("term", nest.terms(), kUnrolledTerms, add);
    }
    const Expr vectors = floorDiv(elementCount(nest.terms()), termLanes);
    b.loop("iteration", ceilDiv(vectors, team.size), [&](Expr iteration) {
      const Expr vector = iteration * team.size + team.member(b.thread());
      b.when(less(vector, vectors),
             [&] { add(unflatten(vector * termLanes + kernel::lane(termLanes), nest.terms())); });
    });
  });
  Vector partial = total;
  if (termLanes > 1) partial = reduceLanes(nest.combiner(), partial);
  return team.reduce(b, nest.combiner(), partial, kBlockThreads);
}

Mapping mapToTeams(Builder& b, const LoopNest& nest, Team team, int resultLanes, int termLanes) {
  const Expr vectors = floorDiv(elementCount(nest.results()), resultLanes);
  const int teams = kBlockThreads / team.size;
  return {ceilDiv(vectors, teams), [=, &b, &nest](Expr block) {
            const Expr vector = block * teams + team.index(b.thread());
            const Expr index = vector * resultLanes + kernel::lane(resultLanes);
            const MaskedIndex result{unflatten(index, nest.results()), less(vector, vectors),
                                     resultLanes};
            std::optional<Vector> total;
            if (nest.reduces()) total = reduce(b, nest, result, team, termLanes);
            b.when(both(result.mask, less(team.member(b.thread()), 1)),
                   [&] { nest.write({result.at, always(), resultLanes}, total); });
          }};
}

Mapping bestMapping(Lowering& lowering, const LoopNest& nest, const CudaTarget& target) {
  Builder& b = lowering.b;
  const Expr results = elementCount(nest.results());
  const Expr terms = elementCount(nest.terms());

  // Neighbouring threads take neighbouring results, so a team's members lie far apart.
  const int resultLanes = lanesFor(lowering, results);
  const Expr resultVectors = floorDiv(results, resultLanes);
  int size = growTeam(1, resultVectors, terms, target);
  // A block that held one team would read half of each sector.
  if (resultVectors.bounds().max >= kWarpThreads)
    size = std::min(size, kBlockThreads * kVectorBytes / kSectorBytes);
  Mapping alongResults = mapToTeams(b, nest, {size, kBlockThreads / size}, resultLanes, 1);
  if (terms.bounds().max < kWarpThreads) return alongResults;

  // Neighbouring threads take neighbouring terms: up to a warp of them, or more for a long row.
  const int termLanes = lanesFor(lowering, terms);
  const Expr vectors = floorDiv(terms, termLanes);
  int neighbours = 1;
  while (neighbours < kWarpThreads && neighbours < vectors.bounds().max) neighbours *= 2;
  const Mapping alongTerms =
      mapToTeams(b, nest, {growTeam(neighbours, results, vectors, target), 1}, 1, termLanes);

  // Which way is contiguous shows only in a vector, so ask with the narrowest one.
  const auto scattered = [&](int ofResults, int ofTerms) {
    return countScatteredAccesses(b, mapToTeams(b, nest, {}, ofResults, ofTerms), kBlockThreads);
  };
  return results.bounds().max == 1 || scattered(1, 2) < scattered(2, 1) ? alongTerms : alongResults;
}

/// For a matmul it first proposes to share weights that are packed already. Else it has computed
/// weights packed with each column whole, as the matrix-vector kernel reads them.
KernelCandidates generalCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  KernelCandidates candidates = fallbackCandidates(request.group);
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul) return candidates;
  std::optional<Panel> panel = matmul->sharedPanel();
  if (!panel && matmul->suitsTiles() && matmul->hasComputedWeights()) panel = {1, kWarpThreads};
  if (!panel) return candidates;
  KernelCandidate packed = candidates.front();
  packed.needs.operands = {{}, {.panel = panel, .isComputed = matmul->hasComputedWeights()}};
  candidates.insert(candidates.begin(), std::move(packed));
  return candidates;
}

void lowerGeneral(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  lowerLoopNests(lowering, kBlockThreads,
                 [&](const LoopNest& nest) { return bestMapping(lowering, nest, target); });
}

}  // namespace

const Template kGeneral{"general", generalCandidates, lowerGeneral};

}  // namespace salicon::cuda
