// The CPU's general schedule. Vectors run along the innermost results, or along the innermost
// terms of a reduction, whichever keeps more lanes busy and more accesses contiguous.
#include <algorithm>
#include <limits>

#include "backend/cpu/schedules.h"
#include "backend/schedule/section.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Vector;

/// The vector operations that make a task worth handing to a thread.
constexpr int64_t kTaskOperations = 1024;
/// Windows up to this size are unrolled, which lets their addresses be hoisted out of the channels.
constexpr int64_t kUnrolledTerms = 49;

/// A box whose innermost axes are merged into one run, for vectors to walk along.
struct Runs {
  Shape outer;
  Shape merged;
  Expr length;
  int lanes;

  Runs(const Shape& box, size_t mergedAxes, const CpuTarget& target)
      : outer(box.begin(), box.end() - mergedAxes),
        merged(box.end() - mergedAxes, box.end()),
        length(elementCount(merged)),
        lanes(length == 1 ? 1 : lanesFor(target, length.bounds().max)) {}

  Expr vectors() const { return ceilDiv(length, lanes); }

  /// The lanes of the vector at `index` in the run at `outerPosition`.
  Selection select(Coordinates outerPosition, Expr index, bool isWhole) const {
    const Expr along = index * lanes + kernel::lane(lanes);
    for (Expr coordinate : unflatten(along, merged)) outerPosition.push_back(coordinate);
    return {std::move(outerPosition), isWhole ? always() : less(along, length), lanes};
  }

  /// Visits `count` vectors from `first` on. Only the last of the run is masked.
  void walk(Builder& b, const Coordinates& outerPosition, Expr first, Expr count,
            const std::function<void(const Selection&)>& body) const {
    const Expr whole = floorDiv(length, lanes);
    b.loop("vector", min(count, whole - first),
           [&](Expr i) { body(select(outerPosition, first + i, true)); });
    b.when(both(less(0, mod(length, lanes)), less(whole, first + count)),
           [&] { body(select(outerPosition, whole, false)); });
  }
};

int64_t most(Expr count) { return std::max<int64_t>(count.bounds().max, 1); }

/// A mapping, and an estimate of the vector operations that it takes.
struct Candidate {
  Mapping mapping;
  double operations;
  int lanes;
};

/// Gives each task about kTaskOperations of a box of units, along its innermost axis if that is
/// long enough, so that the outer coordinates are worked out once.
Mapping overUnits(Builder& b, Shape units, int64_t operationsPerUnit,
                  const std::function<void(const Coordinates&)>& body) {
  const int64_t wanted = std::max<int64_t>(kTaskOperations / operationsPerUnit, 1);
  const bool byRows = !units.empty() && most(units.back()) * 4 >= wanted;
  const Shape row(byRows ? units.end() - 1 : units.begin(), units.end());
  units.resize(units.size() - row.size());
  const Expr length = elementCount(row);
  const int64_t chunk = ceilDiv(most(length), ceilDiv(most(length), wanted)).value();
  units.push_back(ceilDiv(length, chunk));
  return {elementCount(units), [=, &b](Expr task) {
            Coordinates outer = unflatten(task, units);
            const Expr first = outer.back() * chunk;
            outer.pop_back();
            b.loop("unit", min(chunk, length - first), [&](Expr i) {
              Coordinates position = outer;
              for (Expr coordinate : unflatten(first + i, row)) position.push_back(coordinate);
              body(position);
            });
          }};
}

/// Runs `addTerms` with a function that folds a step into a running total, and returns the total.
using Step = std::function<Vector(Vector)>;
Vector reduceWith(Builder& b, const Section& section, int lanes,
                  const std::function<void(const std::function<void(const Step&)>&)>& addTerms) {
  const kernel::Address total = Builder::run(
      b.declare("total", kernel::Space::Register, section.accumulator(), lanes), 0, lanes);
  b.store(total, section.identity(lanes));
  addTerms([&](const Step& step) { b.store(total, step(b.load(total, lanes))); });
  return b.load(total, lanes);
}

Candidate alongResults(Builder& b, const Section& section, const Runs& runs) {
  const auto computeVector = [&b, &section](const Selection& result) {
    if (!section.reduces()) return section.write(result);
    section.write(
        result, reduceWith(b, section, result.lanes, [&](const auto& add) {
          b.loopNest("term", section.terms(), kUnrolledTerms, [&](const Coordinates& term) {
            add([&](Vector sum) { return section.accumulate(sum, result, term, false); });
          });
        }));
  };
  const int64_t terms = most(elementCount(section.terms()));
  const int64_t piece = std::clamp<int64_t>(kTaskOperations / terms, 1, most(runs.vectors()));
  const Expr pieces = ceilDiv(runs.vectors(), piece);
  Shape units = runs.outer;
  if (pieces != 1) units.push_back(pieces);
  const auto computeUnit = [=, &b](Coordinates position) {
    const Expr first = pieces == 1 ? 0 : position.back() * piece;
    position.resize(runs.outer.size());
    runs.walk(b, position, first, piece, computeVector);
  };
  return {overUnits(b, units, piece * terms, computeUnit),
          static_cast<double>(most(elementCount(runs.outer) * runs.vectors())) *
              static_cast<double>(terms),
          runs.lanes};
}

Candidate alongTerms(Builder& b, const Section& section, const Runs& runs) {
  const auto computeResult = [=, &b, &section](const Coordinates& result) {
    const Vector sums = reduceWith(b, section, runs.lanes, [&](const auto& add) {
      b.loopNest("term", runs.outer, 0, [&](const Coordinates& outer) {
        runs.walk(b, outer, 0, runs.vectors(), [&](const Selection& terms) {
          add([&](Vector sum) {
            return section.accumulate(sum, {result, terms.mask, terms.lanes}, terms.at, true);
          });
        });
      });
    });
    section.write({result}, b.combineLanes(section.combiner(), sums));
  };
  constexpr int64_t kCombiningOperations = 8;
  const int64_t operations = most(elementCount(runs.outer) * runs.vectors()) + kCombiningOperations;
  return {
      overUnits(b, section.results(), operations, computeResult),
      static_cast<double>(most(elementCount(section.results()))) * static_cast<double>(operations),
      runs.lanes};
}

Mapping bestMapping(Builder& b, const Section& section, const CpuTarget& target) {
  std::vector<Candidate> candidates;
  const Shape& results = section.results();
  for (size_t axes = results.empty() ? 0 : 1; axes <= results.size(); ++axes) {
    candidates.push_back(alongResults(b, section, Runs(results, axes, target)));
  }
  for (size_t axes = 1; axes <= section.terms().size(); ++axes) {
    candidates.push_back(alongTerms(b, section, Runs(section.terms(), axes, target)));
  }

  // Later candidates merge more axes and so divide more: they must win clearly.
  constexpr double kClearGain = 0.85;
  Mapping best;
  double bestCost = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates) {
    const int scattered = countScatteredAccesses(b, candidate.mapping);
    const double cost = candidate.operations * (1 + 0.5 * scattered * candidate.lanes);
    if (cost < kClearGain * bestCost) {
      best = candidate.mapping;
      bestCost = cost;
    }
  }
  return best;
}

}  // namespace

void lowerLoops(Lowering& lowering, const CpuTarget& target) {
  const std::vector<Section> sections = Section::of(lowering);
  std::vector<Mapping> mappings;
  mappings.reserve(sections.size());
  for (const Section& section : sections) {
    mappings.push_back(bestMapping(lowering.b, section, target));
  }
  launchAll(lowering.b, mappings, 1);
}

}  // namespace salicon::cpu
