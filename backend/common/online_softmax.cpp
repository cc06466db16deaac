#include "backend/common/online_softmax.h"

namespace salicon {

using kernel::Vector;

PartialAttention mergeParts(std::span<const PartialAttention> parts,
                            const Elementwise& exponential) {
  if (parts.size() == 1) return parts.front();
  kernel::Builder& b = *parts.front().rowMax.builder;
  const auto constant = [&](double value) { return b.literal(Scalar::of(DType::F32, value), 1); };
  PartialAttention all{constant(0), constant(kHidden), constant(0)};
  for (const PartialAttention& part : parts) all.rowMax = max(all.rowMax, part.rowMax);
  const Vector shift = softmaxShift(all.rowMax);
  for (const PartialAttention& part : parts) {
    const Vector rescale = exponential(part.rowMax - shift);
    all.accumulators = fma(part.accumulators, rescale, all.accumulators);
    all.rowSum = fma(part.rowSum, rescale, all.rowSum);
  }
  return all;
}

Vector softmaxShift(const Vector& rowMax) { return select(rowMax == kHidden, 0, rowMax); }

Vector finishAttention(Value attention, const Vector& accumulators, const Vector& rowSum) {
  const Attention& op = *attention->asComposite<Attention>();
  // The row sum is 0 if every key is hidden, which makes NaN, and otherwise positive or NaN.
  const Vector results = accumulators * (1 / rowSum);
  if (op.clearsNaN) return select(0 < rowSum, results, 0);
  if (op.zeroesMaskedRows) return select(cast(rowSum, DType::Bool), results, 0);
  return select(less(0, keyCountOf(attention)), results, 0);
}

}  // namespace salicon
