#include "ir/graph/viewed.h"

#include <algorithm>
#include <ranges>

namespace salicon {

Viewed::Viewed(Value value) : source(value) {
  for (; source->as<View>(); source = source->operands[0]) views.push_back(source);
}

Value Viewed::of(Builder& b, Value other) const {
  for (Value view : views | std::views::reverse) {
    const auto* pad = view->asView<Pad>();
    other = pad ? b.pad(other, pad->before, pad->after) : b.view(other, view->as<View>()->step);
  }
  return other;
}

Expr Viewed::sourceIndex(Coordinates position) const {
  for (Value view : views) {
    position =
        sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position).coordinates;
  }
  return flatten(position, source->shape());
}

bool Viewed::padsWithZeros() const {
  return std::ranges::all_of(
      views, [](Value view) { return !view->asView<Pad>() || view->asView<Pad>()->fill.isZero(); });
}

Coordinates anyPosition(const Shape& shape) {
  Coordinates position;
  for (Expr extent : shape) {
    const int64_t last = extent.bounds().max - 1;
    position.push_back(last < 1 ? Expr(0)
                                : Expr::symbol("%" + std::to_string(position.size()), {0, last}));
  }
  return position;
}

}  // namespace salicon
