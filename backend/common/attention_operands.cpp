#include "backend/common/attention_operands.h"

namespace salicon {

using kernel::Vector;

Coordinates positionIn(Value operand, Coordinates position) {
  position.erase(position.begin(), position.end() - operand->rank());
  for (int axis = 0; axis < operand->rank(); ++axis) {
    if (operand->shape()[axis] == 1) position[axis] = 0;
  }
  return position;
}

Vector maskScores(Lowering& lowering, const MaskedIndex& maskedIndex, Vector scores) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Attention& attention = *anchor->asComposite<Attention>();
  const Scalar masked = Scalar::of(DType::F32, attention.masked);
  for (Value operand : masksOf(anchor)) {
    const Vector mask = lowering.reader.read(
        operand, {positionIn(operand, maskedIndex.at), maskedIndex.mask, maskedIndex.lanes});
    scores = mask.dtype == DType::Bool
                 ? b.compute(Opcode::Select, {mask, scores, b.literal(masked, maskedIndex.lanes)})
                 : b.compute(Opcode::Add, {scores, b.cast(mask, DType::F32)});
    if (attention.zeroesMaskedRows && mask.dtype != DType::Bool) {
      const Vector hidden = b.literal(identityOf(Opcode::Max, DType::F32), maskedIndex.lanes);
      const Vector hides = b.compute(Opcode::Equal, {b.cast(mask, DType::F32), hidden});
      scores = b.compute(Opcode::Select, {hides, hidden, scores});
    }
  }
  return scores;
}

}  // namespace salicon
