#include "backend/common/indexing/scatter.h"

#include <algorithm>

#include "backend/common/indexing/units.h"

namespace salicon {
namespace {

using kernel::Vector;

/// The first of the axes that `scatteredRowLength` counts.
int firstAxisOfRow(Value scatter) {
  const Value indices = scatter->operands[1];
  const Shape& given = (indices->asView<Broadcast>() ? indices->operands[0] : indices)->shape();
  int axis = scatter->rank();
  while (axis - 1 > scatter->as<Scatter>()->axis && given[axis - 1] == 1) --axis;
  return axis;
}

class ScatterKernel {
 public:
  ScatterKernel(Lowering& lowering, const ScatterMapping& mapping)
      : b_(lowering.b),
        reader_(lowering.reader),
        anchor_(lowering.group.anchor),
        op_(*anchor_->as<Scatter>()),
        mapping_(mapping),
        length_(shape()[op_.axis]),
        hasRows_(scatteredRowLength(anchor_) != 1),
        lanes_(hasRows_ ? mapping.lanes : 1),
        columns_(shape().begin() + (hasRows_ ? firstAxisOfRow(anchor_) : op_.axis + 1),
                 shape().end()) {}

  void build() {
    const Expr vectors = ceilDiv(elementCount(columns_), lanes_);
    const int64_t piece = std::min(mapping_.vectors, upperBound(vectors));
    const int64_t wanted = std::max<int64_t>(mapping_.work / piece, 1);
    const bool isOrdered = !op_.distinct && !op_.grouped;
    const int64_t stretch = std::min(isOrdered ? INT64_MAX : wanted, upperBound(length_));
    Shape units(shape().begin(), shape().end() - std::ssize(columns_));
    units[op_.axis] = isOrdered ? 1 : ceilDiv(length_, stretch);
    units.push_back(ceilDiv(vectors, piece));
    const auto scatterUnit = [&](Coordinates at) {
      const Expr firstVector = at.back() * piece;
      const Expr first = at[op_.axis] * stretch;
      at.pop_back();
      b_.loop("along", min(stretch, length_ - first), [&](Expr along) {
        at[op_.axis] = first + along;
        scatterPiece(at, firstVector, piece);
      });
    };
    launchOverUnits(b_, units, mapping_.threads, std::max<int64_t>(wanted / stretch, 1),
                    scatterUnit);
  }

 private:
  const Shape& shape() const { return anchor_->operands[2]->shape(); }

  Coordinates withColumn(Coordinates at, Expr column) const {
    for (Expr coordinate : unflatten(column, columns_)) at.push_back(coordinate);
    return at;
  }

  /// The index of the update that lies `steps` further along the axis, if there is one.
  Vector indexAt(Coordinates at, Expr steps = 0) {
    const Expr along = at[op_.axis] = at[op_.axis] + steps;
    const Expr exists = steps == 0 ? always() : both(lessEqual(0, along), less(along, length_));
    return reader_.readOr(anchor_->operands[1], {at, exists}, -1);
  }

  void scatterPiece(const Coordinates& outer, Expr first, int64_t piece) {
    const Expr columns = elementCount(columns_);
    if (!hasRows_) {
      return b_.loop("column", min(piece, columns - first), [&](Expr i) {
        const Coordinates at = withColumn(outer, first + i);
        whenApplies(at, [&](Expr target) { apply({at}, at, target); });
      });
    }
    const Coordinates ofIndex = withColumn(outer, 0);
    whenApplies(ofIndex, [&](Expr target) {
      const auto applyVector = [&](Expr vector, bool isWhole) {
        const Expr column = vector * lanes_ + kernel::lane(lanes_);
        const Expr mask = isWhole ? always() : less(column, columns);
        apply({withColumn(outer, column), mask, lanes_}, ofIndex, target);
      };
      const Expr whole = floorDiv(columns, lanes_);
      b_.loop("vector", min(piece, whole - first), [&](Expr i) { applyVector(first + i, true); });
      b_.when(both(less(0, mod(columns, lanes_)), less(whole, first + piece)),
              [&] { applyVector(whole, false); });
    });
  }

  /// An update applies if its index is in range. The first of a group applies all of it.
  void whenApplies(const Coordinates& at, const std::function<void(Expr target)>& body) {
    const Expr extent = anchor_->shape()[op_.axis];
    const Vector index = indexAt(at);
    const Vector unsignedIndex = cast(index, DType::U64);
    Vector applies = unsignedIndex < cast(b_.index(extent, 1), DType::U64);
    if (op_.grouped) applies = applies & !(indexAt(at, -1) == index);
    b_.when(b_.holds("applies", applies), [&] { body(b_.bind("picked", index, extent)); });
  }

  void apply(const MaskedIndex& from, const Coordinates& ofIndex, Expr target) {
    MaskedIndex to = from;
    to.at[op_.axis] = target;
    const kernel::Address address = reader_.addressOf(anchor_, to);
    const auto combined = [&](const Vector& old, Expr steps) {
      MaskedIndex next = from;
      next.at[op_.axis] = from.at[op_.axis] + steps;
      const Vector update = reader_.read(anchor_->operands[2], next);
      return op_.combiner ? kernel::compute(*op_.combiner, {old, update}) : update;
    };
    const DType dtype = computeType(anchor_->dtype());
    Vector result = op_.combiner ? cast(b_.load(address, from.lanes), dtype)
                                 : b_.literal(Scalar::of(dtype, 0), from.lanes);
    if (op_.grouped) {
      const kernel::Ref total = b_.variable("total", result);
      b_.loopWhile("member", length_ - from.at[op_.axis], [&](Expr member) {
        const Vector nextIndex = indexAt(ofIndex, member + 1);
        total = combined(total, member);
        return nextIndex == b_.index(target, 1);
      });
      result = total;
    } else {
      result = combined(result, 0);
    }
    b_.store(address, cast(result, b_.array(address.array).dtype));
  }

  kernel::Builder& b_;
  Reader& reader_;
  Value anchor_;
  const Scatter& op_;
  ScatterMapping mapping_;
  Expr length_;
  bool hasRows_;
  int lanes_;
  /// Only those of a row, if there are rows.
  Shape columns_;
};

}  // namespace

Expr scatteredRowLength(Value scatter) {
  return elementCount(std::span(scatter->operands[2]->shape()).subspan(firstAxisOfRow(scatter)));
}

void lowerScatter(Lowering& lowering, const ScatterMapping& mapping) {
  ScatterKernel(lowering, mapping).build();
}

}  // namespace salicon
