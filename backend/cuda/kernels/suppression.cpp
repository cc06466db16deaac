// NonMaxSuppression on CUDA. A block takes a line, and sorts only as many *batches* of its best
// boxes as it gets to. It goes through a batch a warp's worth at a time: the warps share the tests
// against the boxes that are kept and among those boxes themselves, which leave masks of bits, and
// only the walk over those masks is serial.
#include "backend/common/indexing/suppression.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_sorter.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

using kernel::Ref;
using kernel::Space;
using kernel::Vector;

class SuppressionKernel {
 public:
  SuppressionKernel(Lowering& lowering, const Config& config)
      : b_(lowering.b),
        anchor_(lowering.group.anchor),
        boxes_(SuppressionLine::boxesOf(anchor_)),
        most_(SuppressionLine::mostOf(anchor_)),
        warps_(static_cast<int>(config["warps"])),
        batch_(config["batch"]),
        keyType_(sortKeyType(anchor_->operands[2]->dtype())),
        line_(lowering, unflatten(b_.task(), SuppressionLine::linesOf(anchor_))),
        sorter_(b_, warps_ * kWarpThreads, keyType_, batch_),
        keptCorners_(lowering.reader.workspaces()[0]),
        struckByKept_(b_.declare("struck_by_kept", Space::Shared, DType::U32, warps_)),
        struckByPeer_(b_.declare("struck_by_peer", Space::Shared, DType::U32, kWarpThreads)),
        survivorCount_(b_.declare("survivor_count", Space::Shared, DType::U32, 1)),
        keptCount_(b_.variable("kept_count", b_.index(0, 1))) {}

  void build() {
    // No entry is all zeros, which would be the key of a NaN.
    std::vector<Ref> lastSeen;
    lastSeen.reserve(SortEntry::wordsFor(keyType_));
    for (int word = 0; word < SortEntry::wordsFor(keyType_); ++word) {
      lastSeen.push_back(b_.variable("last_seen", b_.literal(Scalar::of(DType::U64, 0), 1)));
    }
    const int64_t wanted = batch_ * 3 / 4;
    b_.loopWhile("batch", ceilDiv(boxes_, wanted) * less(0, line_.limit()), [&](Expr /*batch*/) {
      const SortEntry after{{lastSeen.begin(), lastSeen.end()}};
      const auto unseen = [&](Expr box) -> BlockSorter::Item {
        const Vector score = line_.scoreOf(box, 1);
        const SortEntry entry = SortEntry::of(sortKey(score, /*descending=*/true), box);
        const Vector isUnseen = after.precedes(entry);
        return {entry, isUnseen & line_.takesPart(score, box)};
      };
      const Expr count = sorter_.sortFirst({boxes_, unseen, /*leavesSomeOut=*/true}, wanted);
      b_.loopWhile("peers", ceilDiv(count, kWarpThreads), [&](Expr peers) {
        suppressAmong(peers * kWarpThreads, count);
        return hasRoom();
      });
      const SortEntry last = sorter_.entries().load(b_, count - 1, 1, less(0, count));
      for (size_t word = 0; word < lastSeen.size(); ++word) lastSeen[word] = last.words[word];
      return select(lessEqual(wanted, count), hasRoom(), 0);
    });
    const Expr kept = b_.bind("kept", keptCount_, most_ + 1);
    b_.when(less(b_.thread(), 1), [&] { line_.writeCount(kept); });
    sorter_.forEach(most_ - kept, [&](Expr i) { line_.writeUnused(kept + i, 1); });
  }

 private:
  Vector hasRoom() const {
    const Vector limit = b_.index(line_.limit(), 1);
    return keptCount_ < limit;
  }

  Ref keptAt(Expr rank) const {
    return b_.vectorAt(keptCorners_, b_.task() * upperBound(most_) + rank, Corners::kCount);
  }

  /// Each warp has the same boxes, those from `first` on, one in each thread.
  void suppressAmong(Expr first, Expr count) {
    const Expr warp = floorDiv(b_.thread(), kWarpThreads);
    const Expr member = mod(b_.thread(), kWarpThreads);
    const auto numberOf = [&](Expr peer) {
      return sorter_.entries().load(b_, min(first + peer, count - 1)).position();
    };
    const Vector number = numberOf(member);
    const Corners own = line_.cornersOf(b_.bind("box", number, boxes_));
    const Expr kept = b_.bind("kept", keptCount_, most_);

    const Ref isStruck =
        b_.variable("is_struck", b_.condition(lessEqual(count, first + member), 1));
    b_.loop("rival", ceilDiv(kept - warp, warps_), [&](Expr i) {
      const Vector corners = keptAt(i * warps_ + warp);
      Corners rival;
      for (int each = 0; each < Corners::kCount; ++each) rival.at[each] = extract(corners, each);
      const Vector overlaps = line_.overlap(own, rival);
      isStruck = isStruck | overlaps;
    });
    b_.store({struckByKept_, warp, less(member, 1)}, ballot(isStruck));
    b_.loop("peer", kWarpThreads / warps_, [&](Expr i) {
      const Expr peer = i * warps_ + warp;
      const Corners rival = line_.cornersOf(b_.bind("box", numberOf(peer), boxes_));
      b_.store({struckByPeer_, peer, less(member, 1)}, ballot(line_.overlap(own, rival)));
    });
    b_.barrier();

    b_.when(less(warp, 1), [&] {
      const Vector survivors = chooseSurvivors();
      const Vector highest = b_.literal(Scalar::of(DType::U32, 0x1p31), 1);
      const Vector ownBit = highest >> b_.index(31 - member, 1);
      const Expr earlier = b_.bind("earlier", countBits(survivors & (ownBit - 1)), kWarpThreads);
      const Expr survives = b_.holds("survives", 0 < (survivors & ownBit));
      b_.when(both(survives, less(kept + earlier, line_.limit())), [&] {
        keptAt(kept + earlier) = kernel::join({own.at.begin(), own.at.end()});
        line_.writeKept(kept + earlier, number);
      });
      b_.store({survivorCount_, 0, less(member, 1)}, countBits(survivors));
    });
    b_.barrier();
    const Expr added = b_.bind("added", b_.load({survivorCount_, 0}, 1), kWarpThreads + 1);
    keptCount_ = b_.index(min(kept + added, line_.limit()), 1);
  }

  /// For one warp.
  Vector chooseSurvivors() {
    Vector struck = b_.load({struckByKept_, mod(b_.thread(), warps_)}, 1);
    for (int distance = 1; distance < warps_; distance *= 2) {
      struck = struck | shuffle(struck, distance);
    }
    const Ref waiting = b_.variable("waiting", !struck);
    const Ref survivors = b_.variable("survivors", b_.literal(Scalar::of(DType::U32, 0), 1));
    const Expr mayKeep = b_.holds("may_keep", 0 < waiting);
    b_.loopWhile("survivor", mayKeep * kWarpThreads, [&](Expr /*survivor*/) {
      const Vector bits = waiting;
      const Vector lowest = bits & (0 - bits);
      const Expr peer = b_.bind("best", countBits(lowest - 1), kWarpThreads);
      const Vector leaving = lowest | b_.load({struckByPeer_, peer}, 1);
      survivors = survivors | lowest;
      waiting = bits & !leaving;
      return 0 < waiting;
    });
    return survivors;
  }

  kernel::Builder& b_;
  Value anchor_;
  Expr boxes_;
  Expr most_;
  int warps_;
  int64_t batch_;
  DType keyType_;
  SuppressionLine line_;
  BlockSorter sorter_;
  kernel::ArrayId keptCorners_;
  /// A mask from each warp, and one of the boxes that each peer overlaps.
  kernel::ArrayId struckByKept_;
  kernel::ArrayId struckByPeer_;
  kernel::ArrayId survivorCount_;
  Ref keptCount_;
};

KernelCandidates suppressionCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  if (!SuppressionLine::suits(request.group)) return {};
  const Value anchor = request.group.anchor;
  const int64_t most = upperBound(SuppressionLine::mostOf(anchor));
  const int64_t boxes = upperBound(SuppressionLine::boxesOf(anchor));
  // One batch should do, unless more than half of its boxes are struck out.
  const int64_t batch =
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(std::min(2 * most, boxes), kWarpThreads, 1024));
  const int64_t warps = std::clamp<int64_t>(batch / kWarpThreads, boxes > 1024 ? 8 : 2, 16);
  Shape kept = SuppressionLine::linesOf(anchor);
  kept.insert(kept.end(), {most, Corners::kCount});
  return {{.config = {{{"warps", {warps}}, {"batch", {batch}}}},
           .needs = {.workspaces = {{"kept corners", {SuppressionLine::floatOf(anchor), kept}}}}}};
}

void lowerSuppression(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  lowering.b.launch(elementCount(SuppressionLine::linesOf(lowering.group.anchor)),
                    static_cast<int>(config["warps"]) * kWarpThreads);
  SuppressionKernel(lowering, config).build();
}

}  // namespace

const Template kSuppression{"suppression", suppressionCandidates, lowerSuppression};

}  // namespace salicon::cuda
