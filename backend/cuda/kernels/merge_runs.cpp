// MergeRuns by merge paths. A thread finds, by a binary search, how many of the results before its
// own come from each of the two runs, and merges from there on.
#include <algorithm>
#include <bit>

#include "backend/common/indexing/sort_entry.h"
#include "backend/common/indexing/units.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

void mergeResults(Lowering& lowering, Expr line, Expr first, int count) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const auto [run, descending] = *anchor->asComposite<MergeRuns>();
  const Expr length = anchor->shape()[1];
  const Expr skipped = mod(first, 2 * run);
  const Expr start = first - skipped;
  const Expr middle = min(start + run, length);
  const Expr end = min(start + 2 * run, length);

  struct Head {
    Vector position;
    Vector key;
  };
  const auto headAt = [&](Expr index) -> Head {
    const Vector position = lowering.reader.read(anchor->operands[1], {{line, index}});
    const Expr at = b.bind("position", position, length);
    return {position, sortKey(lowering.reader.read(anchor->operands[0], {{line, at}}), descending)};
  };
  const auto number = [&](Expr expr) { return cast(b.index(expr, 1), DType::I32); };

  // The first run wins ties.
  const kernel::Ref low = b.variable("low", number(max(skipped - (end - middle), 0)));
  const kernel::Ref high = b.variable("high", number(min(skipped, middle - start)));
  b.loopWhile("halving", std::bit_width<uint64_t>(run), [&](Expr /*halving*/) {
    const Expr from = b.bind("from", low, run + 1);
    const Expr to = b.bind("to", high, run + 1);
    b.when(less(from, to), [&] {
      const Expr guess = floorDiv(from + to, 2);
      const Head left = headAt(start + guess);
      const Vector isTooFew = left.key <= headAt(middle + skipped - 1 - guess).key;
      low = select(isTooFew, number(guess + 1), low);
      high = select(isTooFew, high, number(guess));
    });
    return b.condition(less(from, to), 1);
  });

  // A run that has ended reads the line's last element, which is never taken for it.
  const auto headOrLast = [&](const Vector& index) {
    return headAt(b.bind("head", min(index, number(length - 1)), length));
  };
  Vector leftIndex = number(start) + low;
  Vector rightIndex = number(middle + skipped) - low;
  Head left = headOrLast(leftIndex);
  Head right = headOrLast(rightIndex);
  std::vector<Vector> merged;
  merged.reserve(count);
  for (int i = 0; i < count; ++i) {
    const Vector hasLeft = leftIndex < number(middle);
    const Vector lacksRight = number(end) <= rightIndex;
    const Vector takesLeft = hasLeft & (lacksRight | (left.key <= right.key));
    merged.push_back(select(takesLeft, left.position, right.position));
    leftIndex = leftIndex + cast(takesLeft, DType::I32);
    rightIndex = rightIndex + cast(!takesLeft, DType::I32);
    const Head next = headOrLast(select(takesLeft, leftIndex, rightIndex));
    left = {select(takesLeft, next.position, left.position), select(takesLeft, next.key, left.key)};
    right = {select(takesLeft, right.position, next.position),
             select(takesLeft, right.key, next.key)};
  }
  const Expr along = first + kernel::lane(count);
  lowering.writer.write({{line, along}, less(along, length), count}, join(merged));
}

/// More results share a search where there are threads enough even so.
KernelCandidates mergeCandidates(const KernelRequest& request, const CudaTarget& target) {
  constexpr int64_t kThreadsPerMultiprocessor = 256;
  const Value anchor = request.group.anchor;
  const auto* merge = anchor ? anchor->asComposite<MergeRuns>() : nullptr;
  if (!merge || upperBound(anchor->shape()[1]) > kLongestSortedLine / 2) return {};
  const int64_t each = upperBound(elementCount(anchor->shape())) /
                       (target.multiprocessors * kThreadsPerMultiprocessor);
  int64_t count = std::bit_floor<uint64_t>(std::clamp<int64_t>(each, 2, 16));
  while (2 * merge->run % count != 0) count /= 2;
  return {{.config = {{{"results", {count}}}}}};
}

void lowerMerge(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  const Shape& shape = lowering.group.anchor->shape();
  const auto count = static_cast<int>(config["results"]);
  launchOverUnits(
      lowering.b, {shape[0], ceilDiv(shape[1], count)}, 4 * kWarpThreads, 1,
      [&](const Coordinates& unit) { mergeResults(lowering, unit[0], unit[1] * count, count); });
}

}  // namespace

const Template kMergeRuns{"merge_runs", mergeCandidates, lowerMerge};

}  // namespace salicon::cuda
