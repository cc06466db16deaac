// NonMaxSuppression on the CPU. A task sorts the boxes of a line that pass the score threshold, and
// tests each in turn against vectors of those that it has kept.
#include "backend/common/indexing/suppression.h"

#include "backend/cpu/kernels/line_sorter.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Vector;

DType scoreKeyType(Value anchor) { return sortKeyType(anchor->operands[2]->dtype()); }

/// The kept boxes have a plane for each coordinate, of whole vectors.
int64_t keptPlaneSize(Value anchor, const CpuTarget& target) {
  const int64_t most = upperBound(SuppressionLine::mostOf(anchor));
  return tilesIn(most, lanesFor(target, most)) * lanesFor(target, most);
}

TaskMemory suppressionMemory(Value anchor, const CpuTarget& target) {
  const TensorType planes{SuppressionLine::floatOf(anchor),
                          {Corners::kCount * keptPlaneSize(anchor, target)}};
  return {
      SuppressionLine::linesOf(anchor),
      {LineSorter::memoryFor(scoreKeyType(anchor), upperBound(SuppressionLine::boxesOf(anchor))),
       {"kept_corners", planes}}};
}

void suppressLine(Lowering& lowering, const CpuTarget& target, const SuppressionLine& line,
                  const std::vector<TaskMemory::Place>& arrays) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Expr boxes = SuppressionLine::boxesOf(anchor);
  const Expr most = SuppressionLine::mostOf(anchor);

  LineSorter sorter(b, target, scoreKeyType(anchor), upperBound(boxes), arrays[0]);
  const int scoreLanes = lanesFor(target, upperBound(boxes));
  b.loop("scored", ceilDiv(boxes, scoreLanes) * less(0, line.limit()), [&](Expr vector) {
    const Expr box = vector * scoreLanes + kernel::lane(scoreLanes);
    const Vector score = line.scoreOf(box, scoreLanes);
    const Vector keys = sortKey(score, /*descending=*/true);
    sorter.append(keys, vector * scoreLanes, line.takesPart(score, box));
  });
  sorter.sort();

  const int lanes = lanesFor(target, upperBound(most));
  const auto keptAt = [&](int coordinate, Expr rank) {
    return kernel::Address{arrays[1].array,
                           arrays[1].start + coordinate * keptPlaneSize(anchor, target) + rank};
  };
  const SortEntries sorted = sorter.entries();
  const kernel::Ref keptCount = b.variable("kept_count", b.index(0, 1));
  b.loopWhile("candidate", sorter.count(), [&](Expr candidate) {
    const Vector number = sorted.load(b, candidate).position();
    const Corners own = line.cornersOf(b.bind("box", number, boxes));
    const Expr kept = b.bind("kept", keptCount, most);
    const kernel::Ref isFree = b.variable("is_free", b.condition(always(), 1));
    b.loopWhile("rivals", ceilDiv(kept, lanes), [&](Expr vector) {
      const Expr rank = vector * lanes + kernel::lane(lanes);
      Corners rivals;
      for (int i = 0; i < Corners::kCount; ++i) rivals.at[i] = b.load(keptAt(i, rank), lanes);
      isFree = ballot(select(less(rank, kept), line.overlap(own, rivals), 0)) == 0;
      return isFree.load();
    });
    b.when(b.holds("keeps", isFree), [&] {
      for (int i = 0; i < Corners::kCount; ++i) b.store(keptAt(i, kept), own.at[i]);
      line.writeKept(kept, number);
      keptCount += 1;
    });
    const Vector limit = b.index(line.limit(), 1);
    return keptCount < limit;
  });

  const Expr kept = b.bind("kept", keptCount, most + 1);
  line.writeCount(kept);
  b.loop("unused", ceilDiv(most - kept, lanes),
         [&](Expr vector) { line.writeUnused(kept + vector * lanes, lanes); });
}

KernelCandidates suppressionCandidates(const KernelRequest& request, const CpuTarget& target) {
  if (!SuppressionLine::suits(request.group)) return {};
  return {{.needs = suppressionMemory(request.group.anchor, target).needs()}};
}

void lowerSuppression(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  const Value anchor = lowering.group.anchor;
  const auto suppress = [&](const Coordinates& line, const auto& arrays) {
    suppressLine(lowering, target, SuppressionLine(lowering, line), arrays);
  };
  suppressionMemory(anchor, target)
      .launch(lowering, upperBound(SuppressionLine::boxesOf(anchor)), suppress);
}

}  // namespace

const Template kSuppression{"suppression", suppressionCandidates, lowerSuppression};

}  // namespace salicon::cpu
