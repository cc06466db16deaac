#include "backend/common/matmul.h"

#include <algorithm>

#include "ir/graph/contiguity.h"
#include "ir/graph/weights.h"

namespace salicon {
namespace {

constexpr int64_t kLeastReuse = 4;

/// Padding would not give the same zeros if it were applied to the weights before the work on them.
bool isPadded(Value value) {
  if (value->foldable) return false;
  return value->asView<Pad>() || std::ranges::any_of(value->operands, isPadded);
}

}  // namespace

Matmul::Matmul(Value anchor) : anchor_(anchor), parts_(anchor) {}

std::optional<Matmul> Matmul::of(const Group& group) {
  if (!group.anchor || !group.anchor->as<Contract>()) return std::nullopt;
  return Matmul(group.anchor);
}

Coordinates Matmul::point(Expr batch, Expr row, Expr column, Expr kIndex) const {
  Coordinates point(parts_.extents.size());
  parts_.place(point, parts_.batch, batch);
  parts_.place(point, parts_.m, row);
  parts_.place(point, parts_.n, column);
  parts_.place(point, parts_.k, kIndex);
  return point;
}

MaskedIndex Matmul::ofLhs(Expr batch, Expr row, Expr kIndex, int lanes) const {
  return {pick(point(batch, row, 0, kIndex), anchor_->as<Contract>()->lhs),
          both(less(row, m()), less(kIndex, k())), lanes};
}

MaskedIndex Matmul::ofRhs(Expr batch, Expr kIndex, Expr column, int lanes) const {
  return {pick(point(batch, 0, column, kIndex), anchor_->as<Contract>()->rhs), always(), lanes};
}

MaskedIndex Matmul::ofPanels(Expr batch, Expr kIndex, Expr column, int lanes) const {
  const OperandNeeds needs = rhsNeeds();
  const int64_t width = needs.panel.value().n;
  MaskedIndex index = ofRhs(batch, kIndex, column, lanes);
  // Only plain weights are padded to whole panels.
  index.mask = needs.isComputed ? both(less(column, n()), less(kIndex, k()))
                                : less(column, ceilDiv(n(), width) * width);
  return index;
}

MaskedIndex Matmul::ofResult(Expr batch, Expr row, Expr column, int lanes) const {
  Coordinates at = point(batch, row, column, 0);
  at.resize(anchor_->rank());
  return {std::move(at), both(less(row, m()), less(column, n())), lanes};
}

bool Matmul::rhsLiesAlongN() const {
  const Expr column = Expr::symbol("%column", {0, upperBound(n()) - 1});
  return liesAlong(rhs(), ofRhs(0, 0, column, 1).at, column);
}

bool Matmul::rhsLiesAlongK() const {
  return parts_.k.size() == 1 && liesAlong(rhs(), axisOf(1, parts_.k.back()));
}

int Matmul::axisOf(size_t operand, int label) const {
  const Axes& labels = operand == 0 ? lhsLabels() : anchor_->as<Contract>()->rhs;
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

bool Matmul::fitsTiles() const {
  return bytesOf(accumulator()) >= 4 && !parts_.isBatchInnermost() &&
         n().bounds().max >= kLeastReuse && k().bounds().max > 1 && k().bounds().min > 0;
}

bool Matmul::suitsTiles() const {
  // Packing an operand at run time costs as much as a few rows of the matmul.
  return fitsTiles() && (isFromWeights(rhs()) || m().bounds().max >= kLeastReuse);
}

bool Matmul::sharesParameters(const QuantizedWeights& weights, int64_t run) const {
  if (!isMultipleOf(k(), run)) return false;
  const Expr column = Expr::symbol("%column", {0, upperBound(n()) - 1});
  const Expr block = Expr::symbol("%block", {0, upperBound(k()) / run - 1});
  const Expr within = Expr::symbol("%within", {0, run - 1});
  return weights.sharesParameters(ofRhs(0, block * run + within, column, 1).at, within);
}

kernel::Address Matmul::addressOfCodes(const Reader& reader, const QuantizedWeights& weights,
                                       Expr kIndex, Expr column) const {
  const Viewed codes(weights.codes);
  Value bytes = codes.source;
  while (!bytes->as<Constant>()) bytes = bytes->operands.at(0);
  const kernel::Address start = reader.addressOf(bytes, {Coordinates(bytes->rank())});
  const Expr code = codes.sourceIndex(ofRhs(0, kIndex, column, 1).at);
  return {start.array, start.offset + floorDiv(code, 8 / weights.bits())};
}

bool Matmul::hasComputedWeights() const {
  return !rhs()->foldable && isFromWeights(rhs()) && !isPadded(rhs());
}

std::optional<Panel> Matmul::sharedPanel() const {
  return isFromWeights(rhs()) ? rhsNeeds().panel : std::nullopt;
}

}  // namespace salicon
