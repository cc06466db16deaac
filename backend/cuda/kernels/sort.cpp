// Sort on CUDA, where few enough are wanted to fit shared memory.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/common/indexing/units.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_sorter.h"
#include "backend/cuda/tile/gpus.h"
#include "backend/cuda/tile/tiling.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

constexpr int kSortThreads = 4 * kWarpThreads;

int64_t powerOfTwoFrom(int64_t count) { return std::bit_ceil<uint64_t>(count); }

/// A block takes a line. Where lines are few and long, several blocks each take a *part* of one,
/// and the last to finish chooses among what they chose.
class SortKernel {
 public:
  SortKernel(Value anchor, const CudaTarget& target)
      : keys_(anchor->operands[0]),
        op_(*anchor->asComposite<Sort>()),
        keyType_(sortKeyType(keys_->dtype())),
        length_(keys_->shape()[op_.axis]),
        wanted_(anchor->shape()[op_.axis]),
        lines_(keys_->shape()),
        blocks_(std::min<int64_t>(2 * target.multiprocessors, kMostSplitTiles)) {
    lines_[op_.axis] = 1;
    const int64_t longest = upperBound(length_);
    const int64_t most = upperBound(wanted_);
    // Both rounds then have lists of the same length.
    const auto balanced = static_cast<int64_t>(std::sqrt(longest / most));
    const Expr affordable = floorDiv(blocks_, max(elementCount(lines_), 1));
    const Expr worthwhile = floorDiv(length_, std::max(kShortestPart, most));
    if (longest >= 4 * kShortestPart) parts_ = max(min(min(affordable, worthwhile), balanced), 1);
  }

  bool applies() const {
    return upperBound(length_) <= kLongestSortedLine &&
           upperBound(wanted_) <= BlockSorter::kLargestCapacity;
  }

  Needs needs() const {
    if (parts_ == 1) return {};
    return {.workspaces = splitWorkspaces({DType::U64, {words() * chosenCapacity()}})};
  }

  void build(Lowering& lowering) const {
    upperBound(length_) <= kWarpThreads ? buildRanks(lowering) : buildBlocks(lowering);
  }

 private:
  static constexpr int64_t kShortestPart = 1024;

  int words() const { return SortEntry::wordsFor(keyType_); }
  int64_t chosenCapacity() const {
    return std::min(blocks_, upperBound(elementCount(lines_) * parts_)) * upperBound(wanted_);
  }

  SortEntry entryAt(Lowering& lowering, Coordinates line, Expr position, Expr mask) const {
    line[op_.axis] = position;
    const Vector element = lowering.reader.read(keys_, {std::move(line), mask});
    return SortEntry::of(sortKey(element, op_.descending), position);
  }

  void write(Lowering& lowering, Coordinates line, Expr rank, const SortEntry& entry) const {
    line[op_.axis] = rank;
    lowering.writer.write({std::move(line)}, cast(entry.position(), DType::I64));
  }

  /// A thread for each element of a short line, which counts those that precede it.
  void buildRanks(Lowering& lowering) const {
    kernel::Builder& b = lowering.b;
    launchOverUnits(b, keys_->shape(), kSortThreads, 1, [&](const Coordinates& at) {
      const SortEntry own = entryAt(lowering, at, at[op_.axis], always());
      const kernel::Ref earlier = b.variable("earlier", b.literal(Scalar::of(DType::I32, 0), 1));
      b.loop("rival", length_, [&](Expr rival) {
        earlier += cast(entryAt(lowering, at, rival, always()).precedes(own), DType::I32);
      });
      const Expr rank = b.bind("rank", earlier, length_);
      b.when(less(rank, wanted_), [&] { write(lowering, at, rank, own); });
    });
  }

  void buildBlocks(Lowering& lowering) const {
    kernel::Builder& b = lowering.b;
    // With room to spare, a selection ends after fewer passes.
    const int64_t roomy = std::max<int64_t>(upperBound(wanted_) * 5 / 4, 2 * kWarpThreads);
    const int64_t capacity =
        powerOfTwoFrom(std::min({roomy, upperBound(length_), BlockSorter::kLargestCapacity}));
    const int64_t perBlock = upperBound(length_) / upperBound(parts_);
    const int threads = std::clamp<int64_t>(powerOfTwoFrom(std::max(capacity, perBlock) / 8),
                                            kWarpThreads, 16 * kWarpThreads);
    const Expr lines = elementCount(lines_);
    b.launch(lines * parts_ * less(0, wanted_), threads);
    const Expr parts = b.bind("last_part", parts_ - 1, parts_) + 1;
    const Expr index = b.bind("line", floorDiv(b.task(), parts), lines);
    const Expr part = b.bind("part", mod(b.task(), parts), parts);
    const Coordinates line = unflatten(index, lines_);
    const Expr share = floorDiv(length_, parts);
    const Expr first = b.bind("first", part * share, length_);
    const Expr size =
        parts_ == 1
            ? length_
            : b.bind("size", select(less(part + 1, parts), share, length_ - first), length_ + 1);

    BlockSorter sorter(b, threads, keyType_, capacity);
    const auto ofPart = [&](Expr i) -> BlockSorter::Item {
      return {entryAt(lowering, line, first + i, less(i, size)), b.condition(less(i, size), 1)};
    };
    sorter.sortFirst({size, ofPart}, wanted_);
    const auto writeAll = [&] {
      sorter.forEach(
          wanted_, [&](Expr rank) { write(lowering, line, rank, sorter.entries().load(b, rank)); });
    };
    b.when(lessEqual(parts, 1), writeAll);
    b.when(less(1, parts), [&] {
      const std::vector<kernel::ArrayId>& workspaces = lowering.reader.workspaces();
      const SortEntries chosen{workspaces[0], index * parts * wanted_, chosenCapacity(), words()};
      sorter.forEach(wanted_, [&](Expr rank) {
        chosen.store(b, part * wanted_ + rank, sorter.entries().load(b, rank));
      });
      b.when(b.holds("is_last", b.arrive({workspaces[1], index}, parts)), [&] {
        const Expr count = parts * wanted_;
        const auto ofParts = [&](Expr i) -> BlockSorter::Item {
          return {chosen.load(b, i, 1, less(i, count)), b.condition(less(i, count), 1)};
        };
        sorter.sortFirst({count, ofParts}, wanted_);
        writeAll();
      });
    });
  }

  Value keys_;
  const Sort& op_;
  DType keyType_;
  Expr length_;
  Expr wanted_;
  Shape lines_;
  /// So many fill the GPU.
  int64_t blocks_;
  Expr parts_ = 1;
};

KernelCandidates sortCandidates(const KernelRequest& request, const CudaTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !anchor->asComposite<Sort>()) return {};
  const SortKernel kernel(anchor, target);
  return kernel.applies() ? KernelCandidates{{.needs = kernel.needs()}} : KernelCandidates();
}

void lowerSort(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  SortKernel(lowering.group.anchor, target).build(lowering);
}

}  // namespace

const Template kSort{"sort", sortCandidates, lowerSort};

}  // namespace salicon::cuda
