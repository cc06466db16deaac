#include "backend/cuda/attention/tile_softmax.h"

#include <array>
#include <numbers>

#include "ir/graph/viewed.h"

namespace salicon::cuda {

using kernel::Vector;

MaskUse maskUseOf(Value attention) {
  MaskUse use;
  for (Value mask : masksOf(attention)) {
    if (conditionOf(mask, anyPosition(mask->shape()))) continue;
    use.loads = true;
    use.addsBias |= mask->dtype() != DType::Bool;
  }
  return use;
}

TileSoftmax::TileSoftmax(Lowering& lowering, const AttentionShape& shape, const QueryTile& tile,
                         ThreadTile scores)
    : lowering_(lowering),
      b_(lowering.b),
      shape_(shape),
      op_(shape.op()),
      tile_(tile),
      scores_(std::move(scores)),
      scalesLate_(op_.cap == 0 && op_.scale > 0 && op_.masked == kHidden &&
                  !maskUseOf(shape.node()).addsBias),
      exponentScale_(std::numbers::log2e * (scalesLate_ ? op_.scale : 1)),
      rowMax_(b_.variable("row_max", b_.literal(Scalar::of(DType::F32, kHidden), scores_.rows))),
      ownSum_(b_.variable("row_sum", b_.literal(Scalar::of(DType::F32, 0), scores_.rows))) {}

Vector TileSoftmax::update(Expr firstKey, int64_t keyCount) {
  applyMasks(firstKey, keyCount);
  const Vector oldMax = rowMax_;
  const Vector newMax = max(oldMax, reduceTeam(Opcode::Max, reduceOwn(Opcode::Max)));
  const Vector shift = softmaxShift(newMax);
  const Vector factors = exponential(oldMax - shift);
  exponentiate(shift);
  const Vector tileSum = reduceOwn(Opcode::Add);
  rowMax_ = newMax;
  ownSum_ = fma(ownSum_, factors, tileSum);
  return factors;
}

void TileSoftmax::rescale(const ThreadTile& results, const Vector& factors) const {
  const auto factorOf = byRow(factors);
  results.forEachRun(b_, [&](Expr row, Expr run) { results.at(row, run) *= factorOf(row); });
}

Vector TileSoftmax::rowSum() const { return reduceTeam(Opcode::Add, ownSum_); }

PartialAttention TileSoftmax::merge(std::span<const PartialAttention> parts) const {
  return mergeParts(parts, [this](const Vector& shifted) { return exponential(shifted); });
}

Vector TileSoftmax::finish(Expr row, const PartialAttention& all) const {
  if (!op_.hasSinks) return finishAttention(shape_.node(), all.accumulators, all.rowSum);
  const auto number = [&](double value) { return b_.literal(Scalar::of(DType::F32, value), 1); };
  const Vector sink = readBroadcast(lowering_, sinksOf(shape_.node()), {positionOf(row, 0)});
  const Vector score = scalesLate_ ? sink * (1 / op_.scale) : sink;
  const PartialAttention total =
      merge(std::array{all, PartialAttention{number(0), score, number(1)}});
  return finishAttention(shape_.node(), total.accumulators, total.rowSum);
}

Coordinates TileSoftmax::positionOf(Expr row, Expr keys) const {
  return shape_.ofRow(tile_.head, min(tile_.firstRow + row, max(shape_.rows() - 1, 0)), keys);
}

// The short form of tanh is within 2e-7 of it, and the cap multiplies that.
Vector TileSoftmax::scoresOf(const Vector& products) const {
  constexpr double kLargestShortCap = 256;
  if (!roundsWeights() || op_.cap == 0 || op_.cap > kLargestShortCap)
    return scaleAndCap(op_, products);
  const Vector doubled = products * (2 * op_.scale / op_.cap);
  const Vector logistic =
      b_.define(kernel::Intrinsic{"shortLogisticOfMinus"}, {doubled}, DType::F32, doubled.lanes);
  return fma(logistic, -2 * op_.cap, op_.cap);
}

// Each mask is under a branch that only the tiles which it may change take.
void TileSoftmax::applyMasks(Expr firstKey, int64_t keyCount) {
  const auto replace = [&](const std::function<Vector(const Vector&, const MaskedIndex&)>& by) {
    scores_.forEachRun(b_, [&](Expr row, Expr run) {
      const Expr keys = firstKey + scores_.columnsOf(run);
      const MaskedIndex at{positionOf(scores_.rowOf(row), keys), less(keys, shape_.keys()),
                           scores_.lanes};
      scores_.at(row, run) = by(scores_.at(row, run), at);
    });
  };
  const std::span<const Value> masks = masksOf(shape_.node());
  std::vector<Expr> applies;
  for (Value mask : masks) {
    applies.push_back(
        negate(leavesUnchanged(mask, shape_.queriesOf(tile_), {firstKey, firstKey + keyCount})));
  }

  const bool scalesWithMask =
      !scalesLate_ && op_.cap == 0 && !masks.empty() && applies.front() == always();
  if (!scalesLate_ && !scalesWithMask) {
    replace([&](const Vector& products, const MaskedIndex&) { return scoresOf(products); });
  }
  for (size_t i = 0; i < masks.size(); ++i) {
    const double scale = i == 0 && scalesWithMask ? op_.scale : 1;
    b_.when(applies[i], [&] {
      replace([&](const Vector& scores, const MaskedIndex& at) {
        return applyMask(op_, scores, readMask(lowering_, masks[i], at), scale);
      });
    });
  }
  b_.when(less(shape_.keys(), firstKey + keyCount), [&] {
    replace([&](const Vector& scores, const MaskedIndex& at) {
      return select(at.mask, scores, kHidden);
    });
  });
}

// Scaling after the row max is subtracted keeps a mask of the lowest float from overflowing.
Vector TileSoftmax::exponential(const Vector& shifted) const {
  return exp2(shifted * exponentScale_);
}

// For weights that are about to be rounded, one multiply-add both scales and shifts a score. The
// scaled shift is rounded too, and that error grows with it, so a large one is subtracted first.
void TileSoftmax::exponentiate(const Vector& shift) {
  constexpr double kLargestFusedShift = 512;
  const auto replace = [&](const std::function<Vector(const Vector&, Expr row)>& by) {
    scores_.forEachRun(
        b_, [&](Expr row, Expr run) { scores_.at(row, run) = by(scores_.at(row, run), row); });
  };
  const auto shiftOf = byRow(shift);
  const auto subtract = [&](const Vector& score, Expr row) { return score - shiftOf(row); };
  if (!roundsWeights()) {
    replace([&](const Vector& score, Expr row) { return exponential(subtract(score, row)); });
    return;
  }
  const Vector scaled = shift * -exponentScale_;
  const Vector isLarge = reduceLanes(Opcode::Or, kLargestFusedShift < abs(scaled));
  b_.when(b_.holds("is_large", isLarge), [&] { replace(subtract); });
  const auto offsetOf = byRow(select(isLarge, 0, scaled));
  replace([&](const Vector& score, Expr row) {
    return exp2(fma(score, exponentScale_, offsetOf(row)));
  });
}

Vector TileSoftmax::reduceOwn(Opcode combiner) const {
  const kernel::ArrayId totals =
      b_.declare("totals", kernel::Space::Register, DType::F32, scores_.rows);
  b_.unroll("row", scores_.rows, [&](Expr row) {
    const kernel::Ref total = b_.variable("total", scores_.at(row, 0));
    b_.unroll("run", scores_.runs - 1, [&](Expr run) {
      const Vector earlier = total;
      total = kernel::compute(combiner, {earlier, scores_.at(row, run + 1)});
    });
    b_.store({totals, row}, reduceLanes(combiner, total));
  });
  return b_.vectorAt(totals, 0, scores_.rows);
}

Vector TileSoftmax::reduceTeam(Opcode combiner, Vector value) const {
  for (int distance = 1; distance < scores_.team; distance *= 2)
    value = kernel::compute(combiner, {value, shuffle(value, distance)});
  return value;
}

}  // namespace salicon::cuda
