// The CPU's general schedule. Vectors run along the innermost results, or along the innermost
// terms of a reduction, whichever keeps more lanes busy and more accesses contiguous.
#include <algorithm>
#include <limits>

#include "backend/cpu/runs.h"
#include "backend/cpu/schedules.h"
#include "backend/schedule/section.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Vector;

/// Windows up to this size are unrolled, which lets their addresses be hoisted out of the channels.
constexpr int64_t kUnrolledTerms = 49;

/// A mapping, and an estimate of the vector operations that it takes.
struct Candidate {
  Mapping mapping;
  double operations;
  int lanes;
};

/// How many neighbours along the axis outside the vectors to compute together. Their windows
/// overlap, so they share loads, and their sums do not wait for one another.
int64_t neighboursFor(const Section& section, const Runs& runs) {
  const std::optional<int64_t> terms = elementCount(section.terms()).constant();
  if (!section.reduces() || !terms || *terms > kUnrolledTerms || runs.outer.empty()) return 1;
  for (int64_t count : {4, 5, 7, 3, 2}) {
    if (isMultipleOf(runs.outer.back(), count)) return count;
  }
  return 1;
}

/// The terms are unrolled here and not by the emitter, so that equal addresses look equal.
void reduceNeighbours(const Section& section, const Selection& first, size_t axis, int64_t count) {
  std::vector<Selection> results(count, first);
  std::vector<Vector> sums(count, section.identity(first.lanes));
  for (int64_t i = 0; i < count; ++i) results[i].at[axis] = first.at[axis] + i;
  for (int64_t term = 0; term < elementCount(section.terms()).value(); ++term) {
    const Coordinates position = unflatten(term, section.terms());
    for (int64_t i = 0; i < count; ++i)
      sums[i] = section.accumulate(sums[i], results[i], position, false);
  }
  for (int64_t i = 0; i < count; ++i) section.write(results[i], sums[i]);
}

Candidate alongResults(Builder& b, const Section& section, const Runs& runs,
                       int64_t neighbours = 1) {
  const auto computeVector = [=, &b, &section](const Selection& result) {
    if (!section.reduces()) return section.write(result);
    if (neighbours > 1) return reduceNeighbours(section, result, runs.outer.size() - 1, neighbours);
    const RunningTotal total(b, section, result.lanes);
    b.loopNest("term", section.terms(), kUnrolledTerms,
               [&](const Coordinates& term) { total.add(result, term, false); });
    section.write(result, total.load());
  };
  const int64_t terms = most(elementCount(section.terms()));
  const int64_t operations = terms * neighbours;
  const int64_t piece = std::clamp<int64_t>(kTaskOperations / terms, 1, most(runs.vectors()));
  const Expr pieces = ceilDiv(runs.vectors(), piece);
  Shape units = runs.outer;
  if (neighbours > 1) units.back() = floorDiv(units.back(), neighbours);
  if (pieces != 1) units.push_back(pieces);
  const auto computeUnit = [=, &b](Coordinates position) {
    const Expr first = pieces == 1 ? 0 : position.back() * piece;
    position.resize(runs.outer.size());
    if (neighbours > 1) position.back() = position.back() * neighbours;
    runs.walk(b, position, first, piece, computeVector);
  };
  return {overUnits(b, units, piece * operations, computeUnit),
          static_cast<double>(most(elementCount(runs.outer) * runs.vectors())) *
              static_cast<double>(terms),
          runs.lanes};
}

Candidate alongTerms(Builder& b, const Section& section, const Runs& runs) {
  const auto computeResult = [=, &b, &section](const Coordinates& result) {
    const RunningTotal total(b, section, runs.lanes);
    b.loopNest("term", runs.outer, 0, [&](const Coordinates& outer) {
      runs.walk(b, outer, 0, runs.vectors(), [&](const Selection& terms) {
        total.add({result, terms.mask, terms.lanes}, terms.at, true);
      });
    });
    section.write({result}, b.combineLanes(section.combiner(), total.load()));
  };
  constexpr int64_t kCombiningOperations = 8;
  const int64_t operations = most(elementCount(runs.outer) * runs.vectors()) + kCombiningOperations;
  return {
      overUnits(b, section.results(), operations, computeResult),
      static_cast<double>(most(elementCount(section.results()))) * static_cast<double>(operations),
      runs.lanes};
}

/// Several registers of sums, so that each step need not wait for the one before it.
Runs withMoreSums(Runs runs) {
  for (const int registers : {4, 2}) {
    if (runs.lanes > 1 && isMultipleOf(runs.length, int64_t{runs.lanes} * registers)) {
      runs.lanes *= registers;
      break;
    }
  }
  return runs;
}

Mapping bestMapping(Builder& b, const Section& section, const CpuTarget& target) {
  // Later candidates merge more axes and so divide more: they must win clearly.
  constexpr double kClearGain = 0.85;
  Mapping best;
  double bestCost = std::numeric_limits<double>::infinity();
  // `unrolled` is the same mapping with more in flight, which pays if no access is scattered.
  const auto consider = [&](const Candidate& candidate, const Candidate& unrolled) {
    const int scattered = countScatteredAccesses(b, candidate.mapping);
    const double cost = candidate.operations * (1 + 0.5 * scattered * candidate.lanes);
    if (cost >= kClearGain * bestCost) return;
    best = (scattered == 0 ? unrolled : candidate).mapping;
    bestCost = cost;
  };
  const Shape& results = section.results();
  for (size_t axes = results.empty() ? 0 : 1; axes <= results.size(); ++axes) {
    const Runs runs(results, axes, target);
    const Candidate plain = alongResults(b, section, runs);
    const int64_t neighbours = axes == 1 ? neighboursFor(section, runs) : 1;
    consider(plain, neighbours > 1 ? alongResults(b, section, runs, neighbours) : plain);
  }
  for (size_t axes = 1; axes <= section.terms().size(); ++axes) {
    const Runs runs(section.terms(), axes, target);
    consider(alongTerms(b, section, runs), alongTerms(b, section, withMoreSums(runs)));
  }
  return best;
}

}  // namespace

void lowerLoops(Lowering& lowering, const CpuTarget& target) {
  lowerSections(lowering, 1,
                [&](const Section& section) { return bestMapping(lowering.b, section, target); });
}

}  // namespace salicon::cpu
