#include "backend/common/attention_operands.h"

#include "backend/common/causality.h"

namespace salicon {

using kernel::Vector;

Coordinates positionIn(Value operand, Coordinates position) {
  position.erase(position.begin(), position.end() - operand->rank());
  for (int axis = 0; axis < operand->rank(); ++axis) {
    if (operand->shape()[axis] == 1) position[axis] = 0;
  }
  return position;
}

Vector scaleAndCap(const Attention& attention, const Vector& products) {
  if (attention.cap == 0) return products * attention.scale;
  const Vector ratio = products * (attention.scale / attention.cap);
  return kernel::compute(Opcode::Tanh, {ratio}) * attention.cap;
}

Vector readBroadcast(Lowering& lowering, Value operand, MaskedIndex maskedIndex) {
  maskedIndex.at = positionIn(operand, std::move(maskedIndex.at));
  const Vector elements = lowering.reader.read(operand, maskedIndex);
  return elements.dtype == DType::Bool ? elements : cast(elements, DType::F32);
}

Vector readMask(Lowering& lowering, Value mask, const MaskedIndex& maskedIndex) {
  const std::optional<Expr> shows = conditionOf(mask, positionIn(mask, maskedIndex.at));
  if (!shows) return readBroadcast(lowering, mask, maskedIndex);
  const Vector condition = lowering.b.condition(*shows, maskedIndex.lanes);
  return mask->dtype() == DType::Bool ? condition : select(condition, 0, kHidden);
}

Vector applyMask(const Attention& attention, const Vector& scores, const Vector& mask,
                 double scale) {
  if (mask.dtype == DType::Bool)
    return select(mask, scale == 1 ? scores : scores * scale, attention.masked);
  const Vector biased = scale == 1 ? scores + mask : fma(scores, scale, mask);
  return attention.zeroesMaskedRows ? select(mask == kHidden, kHidden, biased) : biased;
}

}  // namespace salicon
