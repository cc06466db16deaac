#include "backend/common/signal/roi_bins.h"

#include <array>

#include "ir/graph/taps.h"

namespace salicon {
namespace {

using kernel::Vector;

/// A bin's samples along one axis of the image.
class BinSamples {
 public:
  /// A sample reads two neighbours. Outside the image their weights are 0.
  struct Tap {
    Expr index;
    Vector weight;
  };

  BinSamples(Lowering& lowering, const RoiAlign& op, int axis, Expr region, Expr bin)
      : b_(lowering.b), op_(op), extent_(lowering.group.anchor->operands[0]->shape()[2 + axis]) {
    const auto edge = [&](int index) {
      const Vector given =
          lowering.reader.read(lowering.group.anchor->operands[1], {{region, index}});
      return given * op.scale - (op.shifts ? 0.5 : 0.0);
    };
    const Vector start = edge(1 - axis);
    Vector size = edge(3 - axis) - start;
    if (!op.shifts) size = max(size, 1);
    const Vector binSize = size / static_cast<double>(axis == 0 ? op.rows : op.columns);
    start_ = start + binSize * cast(b_.index(bin, 1), start.dtype);
    count_ = op.samples > 0 ? real(op.samples) : kernel::compute(Opcode::Ceil, {binSize});
    spacing_ = binSize / count_;
    skipped_ = real(0);
    taken_ = op.samples;
    if (op.samples > 0) return;

    // As in the composite's body, only those from just before the image to just after it.
    const Vector outside = kernel::compute(Opcode::Floor, {(-1.0 - start_) / spacing_ - 1});
    skipped_ = max(min(outside, count_ - 1), 0);
    const Vector left = max(count_ - skipped_, 1);
    const Vector needed = cast(min(left, real(mostSamplesAlong(extent_))), DType::I32);
    const Vector taken = select(0.0 < count_, needed, 0);
    taken_ = b_.bind("samples", cast(taken, DType::I64), mostSamplesAlong(extent_) + 1);
  }

  Expr taken() const { return taken_; }

  std::array<Tap, 2> tapsOf(Expr sample) const {
    const Vector position = start_ + (skipped_ + real(sample) + 0.5) * spacing_;
    const Vector fromStart = -1.0 <= position;
    const Vector isInside = fromStart & (position <= real(extent_));
    const Vector inside = select(isInside, max(position, 0), 0);
    const Vector clamped = min(inside, real(extent_ - 1));
    const Vector below = kernel::compute(Opcode::Floor, {clamped});
    const Vector fraction = clamped - below;
    const auto weight = [&](const Vector& share) {
      return select(isInside, op_.averages ? share / count_ : share, 0);
    };
    const Vector whole = cast(below, DType::I64);
    const Expr index = b_.bind("pixel", min(whole, b_.index(extent_ - 1, 1)), extent_);
    return {Tap{index, weight(1.0 - fraction)}, Tap{min(index + 1, extent_ - 1), weight(fraction)}};
  }

 private:
  Vector real(Expr number) const { return cast(b_.index(number, 1), start_.dtype); }

  kernel::Builder& b_;
  const RoiAlign& op_;
  Expr extent_;
  Vector start_;
  Vector count_;
  Vector spacing_;
  Vector skipped_;
  Expr taken_;
};

}  // namespace

KernelCandidates roiAlignCandidates(const Group& group) {
  if (!group.anchor || !group.anchor->asComposite<RoiAlign>()) return {};
  // Putting the channels innermost costs about what one tap of each pixel does.
  constexpr int64_t kUsualTaps = 16;
  const bool readsMuch = upperBound(elementCount(group.anchor->shape())) >=
                         upperBound(elementCount(group.anchor->operands[0]->shape())) / kUsualTaps;
  KernelCandidate candidate;
  if (readsMuch) candidate.needs.operands = {{.innermost = 1}};
  return {candidate};
}

void poolBin(Lowering& lowering, const MaskedIndex& results) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const RoiAlign& op = *anchor->asComposite<RoiAlign>();
  const Value images = anchor->operands[0];
  const Expr region = results.at[0];
  const Expr image =
      b.bind("image", lowering.reader.read(anchor->operands[2], {{region}}), images->shape()[0]);
  const BinSamples rows(lowering, op, 0, region, results.at[1]);
  const BinSamples columns(lowering, op, 1, region, results.at[2]);

  const Opcode combiner = op.averages ? Opcode::Add : Opcode::Max;
  const kernel::Ref total =
      b.variable("total", b.literal(identityOf(combiner, anchor->dtype()), results.lanes));
  const auto accumulate = [&](const BinSamples::Tap& row, const BinSamples::Tap& column) {
    const Vector weight = row.weight * column.weight;
    // A tap of weight 0 gives 0, whatever its pixel holds.
    const Expr counts = both(b.holds("counts", 0.0 < weight), less(0, images->shape()[0]));
    const MaskedIndex at{
        {image, results.at[3], row.index, column.index}, both(results.mask, counts), results.lanes};
    const Vector pixels = cast(lowering.reader.readOr(images, at, 0), anchor->dtype());
    total = op.averages ? fma(pixels, weight, total) : max(pixels * weight, total.load());
  };
  b.loop("y", rows.taken(), [&](Expr y) {
    const auto ofRows = rows.tapsOf(y);
    b.loop("x", columns.taken(), [&](Expr x) {
      const auto ofColumns = columns.tapsOf(x);
      for (const BinSamples::Tap& row : ofRows) {
        for (const BinSamples::Tap& column : ofColumns) accumulate(row, column);
      }
    });
  });
  const Expr hasSamples = both(less(0, rows.taken()), less(0, columns.taken()));
  lowering.writer.write(results, select(hasSamples, total.load(), 0));
}

}  // namespace salicon
