#include "ir/graph/contiguity.h"

#include <algorithm>

#include "ir/graph/viewed.h"

namespace salicon {

bool liesAlong(Value value, Coordinates position, Expr symbol) {
  const auto hasLayout = [](Value operand) { return !operand->asView<Broadcast>(); };
  for (;;) {
    const auto source = std::ranges::find_if(value->operands, hasLayout);
    if (const auto* view = value->as<View>()) {
      value = value->operands[0];
      position = sourcePosition(view->step, value->shape(), position).coordinates;
    } else if (const auto* reduce = value->as<Reduce>();
               reduce && value->operands[0]->asView<Window>()) {
      // A pool keeps its image's layout.
      for (int axis : reduce->axes) position.insert(position.begin() + axis, 0);
      value = value->operands[0];
    } else if ((value->as<Map>() || value->as<Concat>()) && source != value->operands.end()) {
      value = *source;
    } else {
      return strideOf(flatten(position, value->shape()), symbol) == 1;
    }
  }
}

bool liesAlong(Value value, int axis) {
  const Coordinates position = anyPosition(value->shape());
  return !position[axis].isConstant() && liesAlong(value, position, position[axis]);
}

}  // namespace salicon
