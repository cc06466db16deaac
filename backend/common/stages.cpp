#include "backend/common/stages.h"

#include <algorithm>

#include "backend/common/row.h"

namespace salicon {
namespace {

using kernel::Vector;

/// A row that one thread reads again for each pass.
class SerialRow : public Row {
 public:
  /// `outer` is its position on all axes but the last.
  SerialRow(Lowering& lowering, Value rows, Coordinates outer)
      : lowering_(lowering), rows_(rows), outer_(std::move(outer)) {}

  void map(Elementwise function) override { maps_ = compose(maps_, std::move(function)); }

  Vector reduce(Opcode combiner, const Elementwise& term) override {
    kernel::Builder& b = lowering_.b;
    const Expr length = rows_->shape().back();
    const int lanes = isMultipleOf(length, 4) ? 4 : 1;
    MaskedIndex index{outer_, always(), lanes};
    for (size_t axis = 0; axis < outer_.size(); ++axis)
      index.mask = both(index.mask, isWithin(outer_[axis], rows_->shape()[axis]));
    index.at.emplace_back();
    const kernel::Ref total =
        b.variable("total", b.literal(identityOf(combiner, DType::F32), lanes));
    b.loop("term", floorDiv(length, lanes), [&](Expr vector) {
      index.at.back() = vector * lanes + kernel::lane(lanes);
      const Vector terms = term(read(index));
      total = kernel::compute(combiner, {total, terms});
    });
    return reduceLanes(combiner, total);
  }

  Vector read(const MaskedIndex& index) { return maps_(lowering_.reader.read(rows_, index)); }

 private:
  Lowering& lowering_;
  Value rows_;
  Coordinates outer_;
  Elementwise maps_ = std::identity{};
};

Vector readConcat(Reader& reader, Value concat, const MaskedIndex& index) {
  const int axis = concat->as<Concat>()->axis;
  MaskedIndex own = index;
  std::optional<Vector> elements;
  for (Value piece : concat->operands) {
    const Expr isInside = isWithin(own.at[axis], piece->shape()[axis]);
    own.mask = both(index.mask, isInside);
    const Vector read = reader.read(piece, own);
    elements = elements ? select(isInside, read, *elements) : read;
    own.at[axis] = own.at[axis] - piece->shape()[axis];
  }
  return elements.value();
}

Vector readAlongRows(Lowering& lowering, Value node, const MaskedIndex& index) {
  const Value rows = node->operands[0];
  const Coordinates outer(index.at.begin(), index.at.begin() + rows->rank() - 1);
  if (std::ranges::any_of(outer,
                          [&](Expr it) { return it.dependsOn(kernel::lane(index.lanes)); })) {
    std::vector<Vector> lanes(index.lanes);
    for (int i = 0; i < index.lanes; ++i)
      lanes[i] = readAlongRows(lowering, node, oneLane(index, i));
    return join(lanes);
  }
  SerialRow row(lowering, rows, outer);
  if (const auto* reduce = node->as<Reduce>())
    return broadcast(row.reduce(reduce->combiner, std::identity{}), index.lanes);
  applyComposite(node, row, rows->shape().back());
  return row.read(index);
}

}  // namespace

void computeStagesOnDemand(Lowering& lowering) {
  const Group& group = lowering.group;
  for (Value node : group.nodes) {
    if (node == group.anchor || std::ranges::count(group.stageResults(), node) > 0) continue;
    if (node->as<Concat>()) {
      lowering.reader.provide(node, [&lowering, node](const MaskedIndex& index) {
        return readConcat(lowering.reader, node, index);
      });
    } else if (node->as<Reduce>() || node->asComposite<Normalization>()) {
      lowering.reader.provide(node, [&lowering, node](const MaskedIndex& index) {
        return readAlongRows(lowering, node, index);
      });
    }
  }
}

}  // namespace salicon
