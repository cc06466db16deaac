#include "backend/cuda/tile/block_row.h"

#include "backend/cuda/tile/team.h"

namespace salicon::cuda {

using kernel::Vector;

void BlockRow::forEachVector(const std::function<void(const MaskedIndex&)>& body) const {
  constexpr int64_t kMostUnrolled = 8;
  kernel::Builder& b = lowering_->b;
  const Expr length = rows_->shape().back();
  const int lanes = isMultipleOf(length, 4) ? 4 : 1;
  const Coordinates outer = unflatten(row_, std::span(rows_->shape()).first(rows_->rank() - 1));
  b.loopNest("iteration", {ceilDiv(length, threads_ * lanes)}, kMostUnrolled,
             [&](const Coordinates& at) {
               const Expr first = (at[0] * threads_ + b.thread()) * lanes;
               MaskedIndex index{outer, less(first, length), lanes};
               index.at.push_back(first + kernel::lane(lanes));
               body(index);
             });
}

Vector BlockRow::reduce(Opcode combiner, const Elementwise& term) {
  kernel::Builder& b = lowering_->b;
  const Vector identity = b.literal(identityOf(combiner, DType::F32), 1);
  const kernel::Ref total = b.variable("total", identity);
  forEachVector([&](const MaskedIndex& index) {
    const Vector part = select(index.mask, reduceLanes(combiner, term(read(index))), identity);
    total = kernel::compute(combiner, {total, part});
  });
  return Team{threads_}.reduce(b, combiner, total, threads_);
}

Vector BlockRow::read(const MaskedIndex& index) const {
  return maps_(lowering_->reader.read(rows_, index));
}

void BlockRow::store() const {
  forEachVector(
      [&](const MaskedIndex& index) { lowering_->writer.store(rows_, index, read(index)); });
}

}  // namespace salicon::cuda
