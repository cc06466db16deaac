#pragma once

#include "ir/graph/view.h"
#include "ir/support/overloaded.h"

// For doing the same work on many values at once, along a new first axis.
namespace salicon {

template <typename Item>
std::vector<Item> prefixed(std::type_identity_t<Item> first, std::vector<Item> items) {
  items.insert(items.begin(), first);
  return items;
}

/// Makes room for a new axis or label at `first`.
inline Axes shifted(Axes axes, int first = 0) {
  for (int& axis : axes) axis += axis >= first ? 1 : 0;
  return axes;
}

/// The same view of each of `count` values that lie along a new first axis.
inline ViewStep stackedStep(ViewStep step, Expr count) {
  std::visit(
      Overloaded{[&](Reshape& it) { it.shape = prefixed(count, it.shape); },
                 [&](Broadcast& it) { it.shape = prefixed(count, it.shape); },
                 [](Permute& it) { it.order = prefixed(0, shifted(it.order)); },
                 [](Pad& it) { it = {prefixed(0, it.before), prefixed(0, it.after), it.fill}; },
                 [](auto& alongOneAxis) { ++alongOneAxis.axis; }},
      step);
  return step;
}

}  // namespace salicon
