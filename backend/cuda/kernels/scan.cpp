// Scans. A team within a warp takes a line. Each member scans a few elements alone, and then gains
// the totals of the members before it by shuffles.
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

/// The elements that a thread takes at a time.
constexpr int kScannedLanes = 4;

/// Neighbouring threads read neighbouring elements: of one line, or of a sector's worth of lines.
Team scanningTeam(Expr lines, Expr length, bool isAlongMemory, const CudaTarget& target) {
  constexpr int kLinesInASector = 8;
  constexpr int64_t kLinesToFill = 512;
  Team team;
  if (!isAlongMemory) {
    if (lines.bounds().min >= kLinesToFill * target.multiprocessors) return team;
    while (team.spacing < std::min<int64_t>(kLinesInASector, upperBound(lines))) team.spacing *= 2;
  }
  while (team.size * team.spacing < kWarpThreads && team.size * kScannedLanes < upperBound(length))
    team.size *= 2;
  return team;
}

KernelCandidates scanCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  return KernelCandidates(request.group.anchor && request.group.anchor->as<Scan>() ? 1 : 0);
}

void lowerScan(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  kernel::Builder& b = lowering.b;
  const Value operand = lowering.group.anchor->operands[0];
  const Scan& scan = *lowering.group.anchor->as<Scan>();
  const auto combine = [&](const Vector& lhs, const Vector& rhs) {
    return kernel::compute(scan.combiner, {lhs, rhs});
  };
  const Scalar neutral = identityOf(scan.combiner, computeType(operand->dtype()));
  const Expr length = operand->shape()[scan.axis];
  Axes order = lowering.writer.traversal();
  const bool isAlongMemory = order.back() == scan.axis;
  std::erase(order, scan.axis);
  const Shape starts = pick(operand->shape(), order);
  const Expr lines = elementCount(starts);

  const Team team = scanningTeam(lines, length, isAlongMemory, target);
  const int threads = blockThreadsFor(team, lines, target);
  b.launch(ceilDiv(lines, threads / team.size), threads);
  const Expr line = b.task() * (threads / team.size) + team.index(b.thread());
  const Expr member = team.member(b.thread());
  Coordinates position(operand->rank());
  for (size_t i = 0; Expr coordinate : unflatten(line, starts)) position[order[i++]] = coordinate;

  const Vector identity = b.literal(neutral, 1);
  const kernel::Ref carried = b.variable("carried", identity);
  b.loop("iteration", ceilDiv(length, team.size * kScannedLanes), [&](Expr iteration) {
    const Expr along =
        (iteration * team.size + member) * kScannedLanes + kernel::lane(kScannedLanes);
    position[scan.axis] = along;
    const MaskedIndex at{position, both(less(line, lines), less(along, length)), kScannedLanes};
    // What lies past the end reaches only the totals that are past the end too.
    const Vector elements = lowering.reader.read(operand, at);
    std::vector<Vector> totals{extract(elements, 0)};
    for (int i = 1; i < kScannedLanes; ++i)
      totals.push_back(combine(totals.back(), extract(elements, i)));

    Vector before = identity;
    Vector all = totals.back();
    for (int distance = 1; distance < team.size; distance *= 2) {
      const Vector others = shuffle(all, distance * team.spacing);
      before =
          select(lessEqual(distance, mod(member, 2 * distance)), combine(others, before), before);
      all = combine(all, others);
    }
    const Vector earlier = carried;
    carried = combine(earlier, all);
    lowering.writer.write(at, combine(combine(earlier, before), join(totals)));
  });
}

}  // namespace

const Template kScan{"scan", scanCandidates, lowerScan};

}  // namespace salicon::cuda
