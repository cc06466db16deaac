#include "backend/common/signal/elimination.h"

#include <cmath>

namespace salicon {
namespace {

using kernel::Vector;

/// How good a pivot each element is. NaN is the best, so that it reaches the result.
Vector meritOf(const Vector& element) {
  const Vector size = abs(element);
  return select(size < INFINITY, size, INFINITY);
}

/// What multiple of the pivot's row to add. Under a pivot of 0 there are only zeros.
Vector factorOf(const Vector& element, const Vector& pivot) {
  const Vector negated = kernel::compute(Opcode::Neg, {element / pivot});
  return select(pivot == 0.0, 0.0, negated);
}

Vector negatedIf(const Vector& condition, const Vector& value) {
  return select(condition, kernel::compute(Opcode::Neg, {value}), value);
}

class Elimination {
 public:
  Elimination(Lowering& lowering, const EliminationCrew& crew, const kernel::Address& first,
              Expr stride)
      : lowering_(lowering),
        b_(lowering.b),
        crew_(crew),
        matrices_(lowering.group.anchor->operands[0]),
        size_(matrices_->shape()[1]),
        first_(first),
        stride_(stride) {}

  void build(Expr matrix) const {
    forEachRow(0, [&](Expr row) {
      forEachColumn(0, [&](Expr column) {
        at(row, column, crew_.lanes) = lowering_.reader.readOr(
            matrices_, {{matrix, row, column}, less(column, size_), crew_.lanes}, 0);
      });
    });
    const kernel::Ref product = b_.variable("product", number(1));
    b_.loop("pivot", size_, [&](Expr k) {
      crew_.wait();
      const Expr chosen = choosePivot(k);
      const Vector pivot = at(chosen, k);
      product *= negatedIf(b_.condition(less(k, chosen), 1), pivot);
      b_.when(less(k, chosen), [&] { exchange(k, chosen); });
      forEachRow(k + 1, [&](Expr row) {
        const Vector factor = factorOf(at(row, k), pivot);
        forEachColumn(k + 1, [&](Expr column) {
          const Vector above = at(k, column, crew_.lanes);
          const kernel::Ref own = at(row, column, crew_.lanes);
          own = fma(factor, above, own);
        });
      });
    });
    b_.when(less(crew_.team + crew_.member, 1),
            [&] { lowering_.writer.write({{matrix}}, product.load()); });
  }

 private:
  Vector number(double value) const { return b_.literal(Scalar::of(matrices_->dtype(), value), 1); }

  kernel::Ref at(Expr row, Expr column, int lanes = 1) const {
    return b_.at({first_.array, first_.offset + row * stride_ + column}, lanes);
  }

  /// Visits `first + own`, and every `step`th after it that is below `end`.
  void share(const std::string& name, Expr first, Expr end, Expr own, int step,
             const kernel::Builder::LoopBody& body) const {
    b_.loop(name, ceilDiv(end - first - own, step),
            [&](Expr i) { body(b_.bind(name, first + own + i * step, end)); });
  }

  void forEachRow(Expr first, const kernel::Builder::LoopBody& body) const {
    share("row", first, size_, crew_.team, crew_.teams, body);
  }

  /// A vector may start before `first`, among columns that no longer matter.
  void forEachColumn(Expr first, const kernel::Builder::LoopBody& body) const {
    const int lanes = crew_.lanes;
    share("column", floorDiv(first, lanes), ceilDiv(size_, lanes), crew_.member, crew_.members,
          [&](Expr vector) { body(vector * lanes + kernel::lane(lanes)); });
  }

  /// The first of the best rows. Every team finds it for itself.
  Expr choosePivot(Expr k) const {
    const kernel::Ref best = b_.variable("best", number(-1));
    const kernel::Ref chosen = b_.variable("chosen", b_.index(k, 1));
    share("candidate", k, size_, crew_.member, crew_.members, [&](Expr row) {
      const Vector merit = meritOf(at(row, k));
      const Vector isBetter = best < merit;
      best = select(isBetter, merit, best);
      const Vector own = b_.index(row, 1);
      chosen = select(isBetter, own, chosen);
    });
    const Vector own = best;
    const Vector isBest = own == crew_.combine(Opcode::Max, own);
    const Vector row = cast(chosen, DType::I32);
    const Vector first = crew_.combine(Opcode::Min, select(isBest, row, INT32_MAX));
    return b_.bind("chosen", cast(first, DType::I64), size_);
  }

  void exchange(Expr k, Expr chosen) const {
    crew_.wait();
    b_.when(less(crew_.team, 1), [&] {
      forEachColumn(k, [&](Expr column) {
        const Vector upper = at(k, column, crew_.lanes);
        at(k, column, crew_.lanes) = at(chosen, column, crew_.lanes);
        at(chosen, column, crew_.lanes) = upper;
      });
    });
    crew_.wait();
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  const EliminationCrew& crew_;
  Value matrices_;
  Expr size_;
  kernel::Address first_;
  Expr stride_;
};

}  // namespace

bool eliminatesInRegisters(Value determinant) {
  constexpr int64_t kLargest = 8;
  const Expr size = determinant->operands[0]->shape()[1];
  return size.isConstant() && size.value() <= kLargest;
}

void eliminateInRegisters(Lowering& lowering, const MaskedIndex& matrices) {
  const Value operand = lowering.group.anchor->operands[0];
  const int64_t size = operand->shape()[1].value();
  std::vector<std::vector<Vector>> rows(size);
  for (int64_t i = 0; i < size * size; ++i) {
    rows[i / size].push_back(lowering.reader.read(
        operand, {{matrices.at[0], i / size, i % size}, matrices.mask, matrices.lanes}));
  }
  Vector product = lowering.b.literal(Scalar::of(operand->dtype(), 1), matrices.lanes);
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t row = k + 1; row < size; ++row) {
      const Vector merit = meritOf(rows[k][k]);
      const Vector isBetter = merit < meritOf(rows[row][k]);
      product = negatedIf(isBetter, product);
      for (int64_t column = k; column < size; ++column) {
        const Vector upper = rows[k][column];
        rows[k][column] = select(isBetter, rows[row][column], upper);
        rows[row][column] = select(isBetter, upper, rows[row][column]);
      }
    }
    product = product * rows[k][k];
    for (int64_t row = k + 1; row < size; ++row) {
      const Vector factor = factorOf(rows[row][k], rows[k][k]);
      for (int64_t column = k + 1; column < size; ++column) {
        rows[row][column] = fma(factor, rows[k][column], rows[row][column]);
      }
    }
  }
  lowering.writer.write(matrices, product);
}

void eliminateInMemory(Lowering& lowering, const EliminationCrew& crew, Expr matrix,
                       const kernel::Address& first, Expr stride) {
  Elimination(lowering, crew, first, stride).build(matrix);
}

}  // namespace salicon
