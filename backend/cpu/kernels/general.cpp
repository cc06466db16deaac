// The CPU's fallback. Vectors run along the innermost results, or along the innermost
// terms of a reduction, whichever keeps more lanes busy and more accesses contiguous.
#include <algorithm>
#include <limits>
#include <set>

#include "backend/common/lane_pattern.h"
#include "backend/common/loop_nest.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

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
/// overlap, so they share loads, and their accumulators do not wait for one another.
int64_t neighboursFor(const LoopNest& nest, const Runs& runs) {
  const std::optional<int64_t> terms = elementCount(nest.terms()).constant();
  if (!nest.reduces() || !terms || *terms > kUnrolledTerms || runs.outer.empty()) return 1;
  for (int64_t count : {4, 5, 7, 3, 2}) {
    if (isMultipleOf(runs.outer.back(), count)) return count;
  }
  return 1;
}

/// The terms are unrolled here and not by the emitter, so that equal addresses look equal.
void reduceNeighbours(const LoopNest& nest, const MaskedIndex& first, size_t axis, int64_t count) {
  std::vector<MaskedIndex> results(count, first);
  std::vector<Vector> accumulators(count, nest.identity(first.lanes));
  for (int64_t i = 0; i < count; ++i) results[i].at[axis] = first.at[axis] + i;
  for (int64_t term = 0; term < elementCount(nest.terms()).value(); ++term) {
    const Coordinates position = unflatten(term, nest.terms());
    for (int64_t i = 0; i < count; ++i)
      accumulators[i] = nest.accumulate(accumulators[i], results[i], position, false);
  }
  for (int64_t i = 0; i < count; ++i) nest.write(results[i], accumulators[i]);
}

Candidate alongResults(Builder& b, const LoopNest& nest, const Runs& runs, int64_t neighbours = 1) {
  const auto computeVector = [=, &b, &nest](const MaskedIndex& result) {
    if (!nest.reduces()) return nest.write(result);
    if (neighbours > 1) return reduceNeighbours(nest, result, runs.outer.size() - 1, neighbours);
    const kernel::Ref total = b.variable("total", nest.identity(result.lanes));
    b.loopNest("term", nest.terms(), kUnrolledTerms, [&](const Coordinates& term) {
      total = nest.accumulate(total, result, term, false);
    });
    nest.write(result, total.load());
  };
  const int64_t terms = upperBound(elementCount(nest.terms()));
  const int64_t operations = terms * neighbours;
  const int64_t piece = std::clamp<int64_t>(kTaskOperations / terms, 1, upperBound(runs.vectors()));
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
          static_cast<double>(upperBound(elementCount(runs.outer) * runs.vectors())) *
              static_cast<double>(terms),
          runs.lanes};
}

Candidate alongTerms(Builder& b, const LoopNest& nest, const Runs& runs) {
  const auto computeResult = [=, &b, &nest](const Coordinates& result) {
    const kernel::Ref total = b.variable("total", nest.identity(runs.lanes));
    b.loopNest("term", runs.outer, 0, [&](const Coordinates& outer) {
      runs.walk(b, outer, 0, runs.vectors(), [&](const MaskedIndex& terms) {
        total = nest.accumulate(total, {result, terms.mask, terms.lanes}, terms.at, true);
      });
    });
    nest.write({result}, reduceLanes(nest.combiner(), total));
  };
  constexpr int64_t kCombiningOperations = 8;
  const int64_t operations =
      upperBound(elementCount(runs.outer) * runs.vectors()) + kCombiningOperations;
  return {overUnits(b, nest.results(), operations, computeResult),
          static_cast<double>(upperBound(elementCount(nest.results()))) *
              static_cast<double>(operations),
          runs.lanes};
}

/// What a mapping's accesses that are not runs add to each of its vector operations.
double costOfScattering(Builder& b, const Candidate& candidate, const CpuTarget& target) {
  double cost = 0;
  for (const auto& [offset, lanes, bytes] : scatteredAccessesOf(b, candidate.mapping)) {
    const auto pattern = LanePattern::of(offset, lanes, target.vectorBytes / bytes);
    cost += 0.5 * (pattern ? static_cast<double>(pattern->windows.size()) : candidate.lanes);
  }
  return cost;
}

/// The constants that an offset divides its lanes by, where a reshape has merged two axes.
void addPeriods(Expr offset, Expr lane, std::set<int64_t>& periods) {
  if (!offset.dependsOn(lane)) return;
  const bool divides = offset.kind() == ExprKind::Mod || offset.kind() == ExprKind::FloorDiv;
  if (divides && offset.operands()[1].isConstant()) periods.insert(offset.operands()[1].value());
  for (Expr operand : offset.operands()) addPeriods(operand, lane, periods);
}

/// The nest with its innermost results cut where a source's rows end, if vectors would span those.
LoopNest alongRowsOfSources(Builder& b, const LoopNest& nest, const CpuTarget& target) {
  if (nest.results().empty()) return nest;
  const Runs runs(nest.results(), 1, target);
  std::set<int64_t> periods;
  for (const ScatteredAccess& access : scatteredAccessesOf(b, alongResults(b, nest, runs).mapping))
    addPeriods(access.offset, kernel::lane(access.lanes), periods);
  for (const int64_t period : periods) {
    if (period > runs.lanes && isMultipleOf(runs.length, period)) return nest.withRowsOf(period);
  }
  return nest;
}

Mapping bestMapping(Builder& b, const LoopNest& nest, const CpuTarget& target) {
  // Later candidates merge more axes and so divide more: they must win clearly.
  constexpr double kClearGain = 0.85;
  Mapping best;
  double bestCost = std::numeric_limits<double>::infinity();
  // `unrolled` is the same mapping with more in flight, which pays if no access is scattered.
  const auto consider = [&](const Candidate& candidate, const Candidate& unrolled) {
    const double scattering = costOfScattering(b, candidate, target);
    const double cost = candidate.operations * (1 + scattering);
    if (cost >= kClearGain * bestCost) return;
    best = (scattering == 0 ? unrolled : candidate).mapping;
    bestCost = cost;
  };
  const Shape& results = nest.results();
  for (size_t axes = results.empty() ? 0 : 1; axes <= results.size(); ++axes) {
    const Runs runs(results, axes, target);
    const Candidate plain = alongResults(b, nest, runs);
    const int64_t neighbours = axes == 1 ? neighboursFor(nest, runs) : 1;
    const bool isLong = upperBound(elementCount(nest.terms())) > kUnrolledTerms;
    consider(plain, alongResults(b, nest, isLong ? runs.widened(8) : runs, neighbours));
  }
  for (size_t axes = 1; axes <= nest.terms().size(); ++axes) {
    const Runs runs(nest.terms(), axes, target);
    consider(alongTerms(b, nest, runs), alongTerms(b, nest, runs.widened(4)));
  }
  return best;
}

KernelCandidates generalCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return fallbackCandidates(request.group);
}

void lowerGeneral(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  lowerLoopNests(lowering, 1, [&](LoopNest& nest) {
    nest = alongRowsOfSources(lowering.b, nest, target);
    return bestMapping(lowering.b, nest, target);
  });
}

}  // namespace

const Template kGeneral{"general", generalCandidates, lowerGeneral};

}  // namespace salicon::cpu
