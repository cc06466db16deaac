#include "backend/common/windowed.h"

#include <algorithm>

#include "ir/graph/viewed.h"

namespace salicon {

std::optional<Windowed> Windowed::of(const Matmul& matmul) {
  const Contraction& parts = matmul.parts();
  std::vector<Value> views = Viewed(matmul.lhs()).views;
  while (!views.empty() && !views.back()->asView<Window>()) views.pop_back();
  if (views.empty() || !matmul.k().isConstant() || matmul.k() == 0) return std::nullopt;

  const Coordinates point = anyPosition(parts.extents);
  Windowed windowed;
  windowed.origin_ = pick(point, matmul.lhsLabels());
  for (Value view : views) {
    windowed.image_ = view->operands[0];
    if (view->asView<Pad>()) return std::nullopt;
    windowed.origin_ =
        sourcePosition(view->as<View>()->step, windowed.image_->shape(), windowed.origin_)
            .coordinates;
  }

  windowed.axes_.assign(point.size(), -1);
  windowed.strides_.assign(point.size(), 0);
  for (int label = 0; label < std::ssize(point); ++label) {
    for (int axis = 0; axis < windowed.image_->rank(); ++axis) {
      Expr& coordinate = windowed.origin_[axis];
      if (point[label].isConstant() || !coordinate.dependsOn(point[label])) continue;
      const int64_t stride = salicon::strideOf(coordinate, point[label]).value_or(0);
      if (stride <= 0 || windowed.axes_[label] >= 0) return std::nullopt;
      windowed.axes_[label] = axis;
      windowed.strides_[label] = stride;
      coordinate = coordinate - point[label] * stride;
    }
  }

  Axes moved;
  for (const Axes& labels : {parts.batch, parts.m}) {
    for (int label : labels) moved.push_back(windowed.axes_[label]);
  }
  std::ranges::sort(moved);
  if (contains(moved, -1) || std::ranges::adjacent_find(moved) != moved.end()) return std::nullopt;
  windowed.reaches_.assign(windowed.image_->rank(), 0);
  for (int label : parts.k) {
    const int axis = windowed.axes_[label];
    // An axis that has one window has taps all the same.
    const bool isTap = axis >= 0 && std::ranges::any_of(views, [&](Value view) {
                         return view->asView<Window>() && view->asView<Window>()->axis == axis;
                       });
    (isTap ? windowed.taps_ : windowed.channels_).push_back(label);
    if (isTap) {
      windowed.reaches_[axis] += (parts.extents[label].value() - 1) * windowed.strides_[label];
    }
  }
  return windowed;
}

Coordinates Windowed::inImage(const Coordinates& point) const {
  Coordinates position = origin_;
  for (size_t label = 0; label < point.size(); ++label) {
    if (axes_[label] < 0) continue;
    position[axes_[label]] = position[axes_[label]] + point[label] * strides_[label];
  }
  return position;
}

std::optional<int> Windowed::tapAlong(int label) const {
  const auto tap = std::ranges::find(taps_, axes_[label], [&](int each) { return axes_[each]; });
  return tap == taps_.end() ? std::nullopt : std::optional(*tap);
}

}  // namespace salicon
