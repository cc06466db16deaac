// CUDA's general schedule. A thread moves 16 bytes at a time, along the innermost results or along
// the terms of a reduction. A team of threads shares a reduction where results are too few to fill
// the GPU, and combines its sums by shuffles, in a fixed order.
#include <algorithm>

#include "backend/cuda/schedules.h"
#include "backend/schedule/section.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Space;
using kernel::Vector;

constexpr int kBlockThreads = 256;
constexpr int64_t kUnrolledTerms = 25;

/// The threads of a block that share one reduction: `size` of them, `spacing` apart.
struct Team {
  int size = 1;
  int spacing = 1;

  int perBlock() const { return kBlockThreads / size; }
  Expr member(Expr thread) const { return mod(floorDiv(thread, spacing), size); }
  Expr index(Expr thread) const {
    return floorDiv(thread, spacing * size) * spacing + mod(thread, spacing);
  }
};

/// Leaves the team's total in its first member.
Vector combineTeam(Builder& b, const Team& team, Opcode combiner, Vector value) {
  int distance = team.spacing;
  const int span = team.spacing * team.size;
  for (; distance < std::min(span, kWarpThreads); distance *= 2) {
    value = b.compute(combiner, {value, b.shuffle(value, distance)});
  }
  if (distance >= span) return value;

  const kernel::ArrayId shared =
      b.declare("partial", Space::Shared, value.dtype, int64_t{kBlockThreads} * value.lanes);
  const auto slot = [&](Expr thread) {
    return Builder::run(shared, thread * value.lanes, value.lanes);
  };
  b.store(slot(b.thread()), value);
  b.emit(kernel::Barrier{});
  for (int other = distance; other < span; other += distance) {
    kernel::Address address = slot(b.thread() + other);
    address.mask = less(team.member(b.thread()), 1);
    value = b.compute(combiner, {value, b.load(address, value.lanes)});
  }
  return value;
}

/// The widest vector of the kernel's narrowest argument that divides `count`.
int lanesFor(const Lowering& lowering, Expr count) {
  int bytes = 8;
  const size_t arguments = lowering.group.sources.size() + lowering.group.results.size();
  for (size_t i = 0; i < arguments; ++i) {
    bytes = std::min(bytes, bytesOf(lowering.b.array(static_cast<kernel::ArrayId>(i)).dtype));
  }
  int lanes = kVectorBytes / bytes;
  while (!isMultipleOf(count, lanes)) lanes /= 2;
  return lanes;
}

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
  const kernel::Address total =
      Builder::run(b.declare("total", Space::Register, section.accumulator(), lanes), 0, lanes);
  const auto add = [&](const Coordinates& term) {
    b.store(total,
            section.accumulate(b.load(total, lanes), {result.at, always(), lanes}, term, false));
  };
  b.store(total, section.identity(lanes));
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
  Vector sums = b.load(total, lanes);
  if (termLanes > 1) sums = b.combineLanes(section.combiner(), sums);
  return combineTeam(b, team, section.combiner(), sums);
}

Mapping mapToTeams(Builder& b, const Section& section, Team team, int resultLanes, int termLanes) {
  const Expr vectors = floorDiv(elementCount(section.results()), resultLanes);
  return {ceilDiv(vectors, team.perBlock()), [=, &b, &section](Expr block) {
            const Expr vector = block * team.perBlock() + team.index(b.thread());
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
  const std::vector<Section> sections = Section::of(lowering);
  std::vector<Mapping> mappings;
  mappings.reserve(sections.size());
  for (const Section& section : sections)
    mappings.push_back(bestMapping(lowering, section, target));
  launchAll(lowering.b, mappings, kBlockThreads);
}

}  // namespace salicon::cuda
