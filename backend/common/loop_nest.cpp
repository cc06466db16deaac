#include "backend/common/loop_nest.h"

#include <algorithm>

#include "ir/graph/contraction.h"

namespace salicon {

using kernel::Vector;

LoopNest::LoopNest(Lowering& lowering, Value piece, const Shape& shape, const Axes& order)
    : lowering_(&lowering), piece_(piece), rank_(static_cast<int>(shape.size())), order_(order) {
  std::erase_if(order_, [&](int axis) { return shape[axis] == 1; });
  results_ = pick(shape, order_);
}

std::vector<LoopNest> LoopNest::of(Lowering& lowering) {
  const Value anchor = lowering.group.anchor;
  const Axes order = lowering.writer.traversal();
  if (!anchor) return {LoopNest(lowering, nullptr, lowering.writer.shape(), order)};

  if (const auto* concat = anchor->as<Concat>()) {
    std::vector<LoopNest> nests;
    Expr start = 0;
    for (Value piece : anchor->operands) {
      // State that is appended to is where it belongs already.
      if (start != 0 || !lowering.reader.isInPlace(piece)) {
        nests.push_back(LoopNest(lowering, piece, piece->shape(), order));
        nests.back().pieceStart_ = start;
      }
      start = start + piece->shape()[concat->axis];
    }
    return nests;
  }

  LoopNest nest(lowering, nullptr, anchor->shape(), order);
  if (const auto* reduce = anchor->as<Reduce>()) {
    const Shape& operand = anchor->operands[0]->shape();
    std::ranges::copy_if(reduce->axes, std::back_inserter(nest.termAxes_),
                         [&](int axis) { return operand[axis] != 1; });
    nest.terms_ = pick(operand, nest.termAxes_);
    nest.combiner_ = reduce->combiner;
    nest.accumulator_ = reduce->accumulator;
  } else {
    const Contraction parts(anchor);
    nest.termAxes_ = parts.k;
    nest.terms_ = pick(parts.extents, parts.k);
    nest.combiner_ = Opcode::Add;
    nest.accumulator_ = anchor->as<Contract>()->accumulator;
  }
  return {nest};
}

LoopNest LoopNest::withRowsOf(int64_t length) const {
  LoopNest nest = *this;
  nest.results_.back() = floorDiv(results_.back(), length);
  nest.results_.emplace_back(length);
  nest.order_.push_back(order_.back());
  return nest;
}

Coordinates LoopNest::logical(const Coordinates& result) const {
  Coordinates position(rank_);
  for (size_t i = 0; i < order_.size(); ++i)
    position[order_[i]] = position[order_[i]] * results_[i] + result[i];
  return position;
}

Vector LoopNest::identity(int lanes) const {
  return lowering_->b.literal(identityOf(*combiner_, accumulator_), lanes);
}

Vector LoopNest::accumulate(const Vector& partial, const MaskedIndex& result,
                            const Coordinates& term, bool exact) const {
  const Value anchor = lowering_->group.anchor;
  const auto read = [&](int operand, Coordinates at) {
    const MaskedIndex maskedIndex{std::move(at), result.mask, result.lanes};
    const Value value = anchor->operands[operand];
    const double neutral = identityOf(*combiner_, value->dtype()).toDouble();
    return cast(exact ? lowering_->reader.readOr(value, maskedIndex, neutral)
                      : lowering_->reader.read(value, maskedIndex),
                accumulator_);
  };

  Coordinates point = logical(result.at);
  const auto* reduce = anchor->as<Reduce>();
  if (reduce) {
    for (int axis : reduce->axes) point.insert(point.begin() + axis, 0);
  } else {
    point.resize(Contraction(anchor).extents.size());
  }
  for (size_t i = 0; i < term.size(); ++i) point[termAxes_[i]] = term[i];
  if (reduce) return kernel::compute(*combiner_, {partial, read(0, point)});
  const Contract& contract = *anchor->as<Contract>();
  const Vector lhs = read(0, pick(point, contract.lhs));
  return fma(lhs, read(1, pick(point, contract.rhs)), partial);
}

void LoopNest::write(const MaskedIndex& result, std::optional<Vector> total) const {
  MaskedIndex maskedIndex{logical(result.at), result.mask, result.lanes};
  if (piece_) {
    total = lowering_->reader.read(piece_, maskedIndex);
    Expr& along = maskedIndex.at[lowering_->group.anchor->as<Concat>()->axis];
    along = along + pieceStart_;
  }
  lowering_->writer.write(maskedIndex, total);
}

void lowerLoopNests(Lowering& lowering, int threads, const std::function<Mapping(LoopNest&)>& map) {
  std::vector<LoopNest> nests = LoopNest::of(lowering);
  std::vector<Mapping> mappings(nests.size());
  std::ranges::transform(nests, mappings.begin(), map);
  launchAll(lowering.b, mappings, threads);
}

}  // namespace salicon
