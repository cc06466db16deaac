// The CPU's kernels for indexing by data.
#include "backend/common/indexing/lookups.h"
#include "backend/common/indexing/scatter.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/set_lanes.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

KernelCandidates scatterCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return KernelCandidates(request.group.anchor && request.group.anchor->as<Scatter>() ? 1 : 0);
}

void lowerScatterKernel(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  const int64_t row = upperBound(scatteredRowLength(lowering.group.anchor));
  // Either way a task's columns are several cache lines wide.
  const int64_t vectors = row == 1 ? 128 : 8;
  lowerScatter(lowering, {1, lanesFor(target, row), vectors, 4 * kTaskOperations});
}

KernelCandidates lookupCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return KernelCandidates(isLookup(request.group) ? 1 : 0);
}

void lowerLookupKernel(Lowering& lowering, const Config& /*config*/, const CpuTarget& /*target*/) {
  // A search has its ways in vectors, and trees have theirs in the general registers.
  const int ways = lowering.group.anchor->asComposite<TreeLookup>() ? 8 : 32;
  lowerLookup(lowering, {.ways = ways, .share = 512 / ways});
}

KernelCandidates nonZeroCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  const Value anchor = request.group.anchor;
  return KernelCandidates(anchor && anchor->asComposite<NonZero>() ? 1 : 0);
}

/// One task, which passes over a vector at a time where nothing holds.
void lowerNonZero(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  kernel::Builder& b = lowering.b;
  const Value condition = lowering.group.anchor->operands[0];
  const Expr count = lowering.group.anchor->shape()[0];
  Runs runs(condition->shape(), 1, target);
  runs.lanes *= 2;
  b.launch(1);
  const kernel::Ref found = b.variable("found", b.index(0, 1));
  runs.walk(b, {}, 0, runs.vectors(), [&](const MaskedIndex& at) {
    const SetLanes set(lowering.reader.readOr(condition, at, 0));
    const Expr first = substitute(at.at[0], kernel::lane(at.lanes), 0);
    const Expr before = b.bind("before", found, count + 1);
    const Expr taken = min(set.count(), count - before);
    set.forEach(taken, [&](Expr i, Expr lane) {
      lowering.writer.write({{before + i}}, b.index(first + lane, 1));
    });
    found = b.index(before + taken, 1);
  });
  const Expr end = b.bind("end", found, count + 1);
  b.loop("unused", count - end, [&](Expr i) { lowering.writer.write({{end + i}}, b.index(0, 1)); });
}

}  // namespace

const Template kScatter{"scatter", scatterCandidates, lowerScatterKernel};
const Template kLookup{"lookup", lookupCandidates, lowerLookupKernel};
const Template kNonZero{"non_zero", nonZeroCandidates, lowerNonZero};

}  // namespace salicon::cpu
