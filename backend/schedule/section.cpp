#include "backend/schedule/section.h"

#include <algorithm>

#include "ir/contraction.h"

namespace salicon {

using kernel::Vector;

Section::Section(Lowering& lowering, Value piece, const Shape& shape, const Axes& order)
    : lowering_(&lowering), piece_(piece), rank_(static_cast<int>(shape.size())), order_(order) {
  std::erase_if(order_, [&](int axis) { return shape[axis] == 1; });
  results_ = pick(shape, order_);
}

std::vector<Section> Section::of(Lowering& lowering) {
  const Value anchor = lowering.group.anchor;
  const Axes order = lowering.writer.traversal();
  if (!anchor) return {Section(lowering, nullptr, lowering.group.results[0]->shape(), order)};

  if (const auto* concat = anchor->as<Concat>()) {
    std::vector<Section> sections;
    Expr start = 0;
    for (Value piece : anchor->operands) {
      // State that is appended to is where it belongs already.
      if (start != 0 || !lowering.reader.isInPlace(piece)) {
        sections.push_back(Section(lowering, piece, piece->shape(), order));
        sections.back().pieceStart_ = start;
      }
      start = start + piece->shape()[concat->axis];
    }
    return sections;
  }

  Section section(lowering, nullptr, anchor->shape(), order);
  if (const auto* reduce = anchor->as<Reduce>()) {
    const Shape& operand = anchor->operands[0]->shape();
    std::ranges::copy_if(reduce->axes, std::back_inserter(section.termAxes_),
                         [&](int axis) { return operand[axis] != 1; });
    section.terms_ = pick(operand, section.termAxes_);
    section.combiner_ = reduce->combiner;
    section.accumulator_ = reduce->accumulator;
  } else {
    const Contraction parts(anchor);
    section.termAxes_ = parts.depth;
    section.terms_ = pick(parts.extents, parts.depth);
    section.combiner_ = Opcode::Add;
    section.accumulator_ = anchor->as<Contract>()->accumulator;
  }
  return {section};
}

Coordinates Section::logical(const Coordinates& result) const {
  Coordinates position(rank_);
  for (size_t i = 0; i < order_.size(); ++i) position[order_[i]] = result[i];
  return position;
}

Vector Section::identity(int lanes) const {
  return lowering_->b.literal(identityOf(*combiner_, accumulator_), lanes);
}

Vector Section::accumulate(Vector partial, const Selection& result, const Coordinates& term,
                           bool exact) const {
  kernel::Builder& b = lowering_->b;
  const Value anchor = lowering_->group.anchor;
  const auto read = [&](int operand, Coordinates at) {
    const Selection selection{std::move(at), result.mask, result.lanes};
    const Value value = anchor->operands[operand];
    const double neutral = identityOf(*combiner_, value->dtype()).toDouble();
    return b.cast(exact ? lowering_->reader.readOr(value, selection, neutral)
                        : lowering_->reader.read(value, selection),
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
  if (reduce) return b.compute(*combiner_, {partial, read(0, point)});
  const Contract& contract = *anchor->as<Contract>();
  return b.compute(Opcode::Fma, {read(0, pick(point, contract.lhs)),
                                 read(1, pick(point, contract.rhs)), partial});
}

void Section::write(const Selection& result, std::optional<Vector> total) const {
  Selection selection{logical(result.at), result.mask, result.lanes};
  if (piece_) {
    total = lowering_->reader.read(piece_, selection);
    Expr& along = selection.at[lowering_->group.anchor->as<Concat>()->axis];
    along = along + pieceStart_;
  }
  lowering_->writer.write(selection, total);
}

RunningTotal::RunningTotal(kernel::Builder& b, const Section& section, int lanes)
    : b_(b),
      section_(section),
      lanes_(lanes),
      address_(kernel::Builder::run(
          b.declare("total", kernel::Space::Register, section.accumulator(), lanes), 0, lanes)) {
  b.store(address_, section.identity(lanes));
}

void RunningTotal::add(const Selection& result, const Coordinates& term, bool exact) const {
  b_.store(address_, section_.accumulate(load(), result, term, exact));
}

void lowerSections(Lowering& lowering, int threads,
                   const std::function<Mapping(const Section&)>& map) {
  const std::vector<Section> sections = Section::of(lowering);
  std::vector<Mapping> mappings(sections.size());
  std::ranges::transform(sections, mappings.begin(), map);
  launchAll(lowering.b, mappings, threads);
}

}  // namespace salicon
