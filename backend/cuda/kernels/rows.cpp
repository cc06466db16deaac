// Softmax and normalization in one kernel. A team of threads reads a row once into its registers,
// and makes its passes there. A row too long for that is read again for each pass.
#include <algorithm>

#include "backend/common/row.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int kLargestTeam = 512;
/// The elements of a row that a thread takes by choice, and the most that it can hold.
constexpr int64_t kUsualShare = 32;
constexpr int64_t kLargestShare = 64;

/// The axes that a composite works along, if it is one that has rows.
Axes rowAxesOf(Value composite) {
  if (const auto* softmax = composite->asComposite<Softmax>()) return {softmax->axis};
  const auto* norm = composite->asComposite<Normalization>();
  return norm ? norm->axes : Axes();
}

class TeamRow : public Row {
 public:
  TeamRow(Lowering& lowering, const CudaTarget& target)
      : lowering_(lowering), b_(lowering.b), anchor_(lowering.group.anchor) {
    const auto split = anchor_->shape().begin() + rowAxesOf(anchor_).front();
    const Shape outer(anchor_->shape().begin(), split);
    inner_.assign(split, anchor_->shape().end());
    lanes_ = lanesFor(lowering, length());
    const Expr rows = elementCount(outer);

    // A team is a warp if the row is long enough, and more where a warp's share would be too large.
    const int64_t vectors = std::max<int64_t>(length().bounds().max / lanes_, 1);
    const auto tripCount = [&] { return tilesIn(vectors, team_.size); };
    while (team_.size < kWarpThreads
               ? tripCount() > 1
               : team_.size < kLargestTeam && tripCount() * lanes_ > kUsualShare) {
      team_.size *= 2;
    }
    tripCount_ = tripCount();
    threads_ = blockThreadsFor(team_, rows, target);
    b_.launch(ceilDiv(rows, threads_ / team_.size), threads_);
    const Expr row = b_.task() * (threads_ / team_.size) + team_.index(b_.thread());
    position_ = unflatten(row, outer);
    isRow_ = less(row, rows);

    if (tripCount_ * lanes_ > kLargestShare) return;
    const kernel::ArrayId held =
        b_.declare("row", kernel::Space::Register, DType::F32, tripCount_ * lanes_);
    b_.unroll("iteration", tripCount_,
              [&](Expr iteration) { b_.vectorAt(held, iteration, lanes_) = read(iteration); });
    held_ = held;
  }

  /// Every pass applies the maps again. For a row in registers, nvcc keeps the first results.
  void map(Elementwise function) override { maps_ = compose(maps_, std::move(function)); }

  Vector reduce(Opcode combiner, const Elementwise& term) override {
    const Vector identity = b_.literal(identityOf(combiner, DType::F32), 1);
    const kernel::Ref total = b_.variable("total", identity);
    forEachIteration([&](Expr iteration) {
      // The lanes divide the length, so they share the mask.
      const Expr inside = substitute(indexAt(iteration).mask, kernel::lane(lanes_), 0);
      const Vector part = select(inside, reduceLanes(combiner, term(read(iteration))), identity);
      total = kernel::compute(combiner, {total, part});
    });
    return team_.reduce(b_, combiner, total, threads_);
  }

  void write() {
    forEachIteration(
        [&](Expr iteration) { lowering_.writer.write(indexAt(iteration), read(iteration)); });
  }

  Expr length() const { return elementCount(inner_); }

 private:
  MaskedIndex indexAt(Expr iteration) const {
    const Expr index =
        (iteration * team_.size + team_.member(b_.thread())) * lanes_ + kernel::lane(lanes_);
    MaskedIndex maskedIndex{position_, both(isRow_, less(index, length())), lanes_};
    for (Expr coordinate : unflatten(index, inner_)) maskedIndex.at.push_back(coordinate);
    return maskedIndex;
  }

  Vector read(Expr iteration) {
    return maps_(held_ ? b_.vectorAt(*held_, iteration, lanes_).load()
                       : lowering_.reader.read(anchor_->operands[0], indexAt(iteration)));
  }

  void forEachIteration(const Builder::LoopBody& body) {
    if (held_) return b_.unroll("iteration", tripCount_, body);
    b_.loop("iteration", ceilDiv(length(), team_.size * lanes_), body);
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  /// The shape of a row.
  Shape inner_;
  int lanes_;
  Team team_;
  int64_t tripCount_;
  int threads_;
  Coordinates position_;
  Expr isRow_;
  std::optional<kernel::ArrayId> held_;
  Elementwise maps_ = std::identity{};
};

bool suitsRows(Value composite, const CudaTarget& target) {
  const Axes axes = rowAxesOf(composite);
  const Axes all = allAxes(composite->rank());
  if (axes.empty() || !std::equal(axes.rbegin(), axes.rend(), all.rbegin())) return false;
  // An image is channels-last, so a plane of it is no row in memory.
  if (axes.size() > 1 && composite->rank() > 3) return false;
  const auto split = composite->shape().begin() + axes.front();
  const int64_t rows = elementCount(Shape(composite->shape().begin(), split)).bounds().max;
  const int64_t length = elementCount(Shape(split, composite->shape().end())).bounds().max;
  // A few very long rows would leave most of the GPU idle for all of the work, not just the sums.
  const bool fillsGpu =
      rows >= target.multiprocessors / 4 || length <= 4 * kLargestTeam * kLargestShare;
  return computeType(composite->dtype()) == DType::F32 && length > 0 && fillsGpu;
}

KernelCandidates rowsCandidates(const KernelRequest& request, const CudaTarget& target) {
  const Value anchor = request.group.anchor;
  if (!anchor || !suitsRows(anchor, target)) return {};
  return {{.needs = alongLastAxes(anchor)}};
}

void lowerRows(Lowering& lowering, const Config& /*config*/, const CudaTarget& target) {
  TeamRow row(lowering, target);
  applyComposite(lowering.group.anchor, row, row.length());
  row.write();
}

}  // namespace

const Template kRows{"rows", rowsCandidates, lowerRows};

}  // namespace salicon::cuda
