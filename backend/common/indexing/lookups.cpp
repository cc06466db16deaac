#include "backend/common/indexing/lookups.h"

#include <algorithm>
#include <bit>

#include "backend/common/indexing/units.h"

namespace salicon {
namespace {

using kernel::Vector;

/// A binary search without branches, with a lane for each value.
void lowerSearch(Lowering& lowering, const LookupMapping& mapping) {
  kernel::Builder& b = lowering.b;
  const Value sorted = lowering.group.anchor->operands[0];
  const Value values = lowering.group.anchor->operands[1];
  const Expr length = sorted->shape()[1];
  const Expr count = values->shape()[1];
  const int lanes = std::min<int64_t>(mapping.ways, std::bit_ceil<uint64_t>(upperBound(count)));
  const DType counter = upperBound(length) < INT32_MAX ? DType::U32 : DType::U64;
  const auto search = [&](const Coordinates& unit) {
    const Expr column = unit[1] * lanes + kernel::lane(lanes);
    const MaskedIndex own{{unit[0], column}, lanes == 1 ? always() : less(column, count), lanes};
    const Vector wanted = lowering.reader.read(values, own);
    const Vector all = cast(b.index(length, 1), counter);
    const kernel::Ref found = b.variable("found", b.literal(Scalar::of(counter, 0), lanes));
    const auto highest = std::bit_floor<uint64_t>(upperBound(length));
    b.loop("bit", std::bit_width(highest), [&](Expr bit) {
      const Vector top = b.literal(Scalar::ofInteger(counter, static_cast<int64_t>(highest)), 1);
      const Vector step = top >> b.index(bit, 1);
      const Vector more = min(found + step, all);
      const Vector lasts = more - 1;
      std::vector<Vector> probes(lanes);
      for (int i = 0; i < lanes; ++i) {
        probes[i] =
            lowering.reader.read(sorted, {{unit[0], b.bind("probe", extract(lasts, i), length)}});
      }
      found = select(join(probes) <= wanted, more, found);
    });
    lowering.writer.write(own, cast(found, DType::I64));
  };
  launchOverUnits(b, {values->shape()[0], ceilDiv(count, lanes)}, mapping.threads, mapping.share,
                  search);
}

/// Goes down for each of these pairs of a sample and a tree, until all have reached their leaves.
/// One that lies past the end repeats the last.
void descendTrees(Lowering& lowering, const std::vector<Coordinates>& ways) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const auto read = [&](TreeLookup::Operand operand, Coordinates at) {
    return lowering.reader.read(anchor->operands[operand], {std::move(at)});
  };
  const auto [samples, trees] = std::pair(anchor->shape()[0], anchor->shape()[1]);
  const Expr nodes = anchor->operands[TreeLookup::kFeatures]->shape()[0];
  const Expr features = anchor->operands[TreeLookup::kSamples]->shape()[1];

  std::vector<kernel::Ref> reached;
  reached.reserve(ways.size());
  for (const Coordinates& way : ways) {
    const Vector root = read(TreeLookup::kRoots, {min(way[1], trees - 1)});
    reached.push_back(b.variable("reached", cast(root, DType::I64)));
  }
  b.loopWhile("level", anchor->asComposite<TreeLookup>()->depth, [&](Expr /*level*/) {
    Vector changes = b.index(0, 1);
    for (size_t way = 0; way < ways.size(); ++way) {
      const Vector before = reached[way];
      const Expr node = b.bind("node", before, nodes);
      const Expr feature = b.bind("feature", read(TreeLookup::kFeatures, {node}), features);
      const Vector x = read(TreeLookup::kSamples, {min(ways[way][0], samples - 1), feature});
      const Vector threshold = read(TreeLookup::kThresholds, {node});
      const Expr isAtMost = b.bind("at_most", cast(x <= threshold, DType::I64), 2);
      const Expr isAtLeast = b.bind("at_least", cast(threshold <= x, DType::I64), 2);
      const Vector child =
          cast(read(TreeLookup::kChildren, {node * 4 + isAtMost + isAtLeast * 2}), DType::I64);
      changes = changes | (child ^ before);
      reached[way] = child;
    }
    return !(changes == 0);
  });
  for (size_t way = 0; way < ways.size(); ++way) {
    b.when(both(less(ways[way][0], samples), less(ways[way][1], trees)), [&] {
      const Vector value = read(TreeLookup::kValues, {b.bind("leaf", reached[way], nodes)});
      lowering.writer.write({ways[way]}, value);
    });
  }
}

/// A thread takes a few trees over a tile of samples, so that both stay in its cache. Where trees
/// are too few for its ways, it takes several samples together.
void lowerTrees(Lowering& lowering, const LookupMapping& mapping) {
  const Shape& shape = lowering.group.anchor->shape();
  const int64_t trees = std::min<int64_t>(mapping.ways, upperBound(shape[1]));
  const int64_t samples = std::min(mapping.ways / trees, upperBound(shape[0]));
  const Expr steps = ceilDiv(shape[0], samples);
  const int64_t tile = std::min(mapping.share, upperBound(steps));
  const auto descendTile = [&](const Coordinates& unit) {
    const Expr first = unit[0] * tile;
    lowering.b.loop("sample", min(tile, steps - first), [&](Expr i) {
      std::vector<Coordinates> ways;
      ways.reserve(samples * trees);
      for (int64_t way = 0; way < samples * trees; ++way) {
        ways.push_back({(first + i) * samples + way / trees, unit[1] * trees + way % trees});
      }
      descendTrees(lowering, ways);
    });
  };
  launchOverUnits(lowering.b, {ceilDiv(steps, tile), ceilDiv(shape[1], trees)}, mapping.threads,
                  mapping.share / tile, descendTile);
}

}  // namespace

bool isLookup(const Group& group) {
  return group.anchor &&
         (group.anchor->asComposite<SearchSorted>() || group.anchor->asComposite<TreeLookup>());
}

void lowerLookup(Lowering& lowering, const LookupMapping& mapping) {
  (lowering.group.anchor->asComposite<TreeLookup>() ? lowerTrees : lowerSearch)(lowering, mapping);
}

}  // namespace salicon
