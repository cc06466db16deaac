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
  const Value anchor = lowering.group.anchor;
  const Attention& attention = *anchor->asComposite<Attention>();
  for (Value operand : masksOf(anchor)) {
    const Vector mask = lowering.reader.read(
        operand, {positionIn(operand, maskedIndex.at), maskedIndex.mask, maskedIndex.lanes});
    if (mask.dtype == DType::Bool) {
      scores = select(mask, scores, attention.masked);
      continue;
    }
    const Vector bias = cast(mask, DType::F32);
    scores = scores + bias;
    if (attention.zeroesMaskedRows) scores = select(bias == kHidden, kHidden, scores);
  }
  return scores;
}

}  // namespace salicon
