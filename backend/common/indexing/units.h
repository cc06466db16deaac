#pragma once

#include <functional>

#include "ir/kernel/builder.h"

namespace salicon {

/// Launches tasks of `threads` threads over a box of independent units, of which each thread takes
/// `share` neighbours.
inline void launchOverUnits(kernel::Builder& b, const Shape& units, int threads, int64_t share,
                            const std::function<void(const Coordinates&)>& body) {
  const Expr count = elementCount(units);
  b.launch(ceilDiv(count, threads * share), threads);
  const Expr first = (b.task() * threads + b.thread()) * share;
  b.loop("unit", min(share, count - first), [&](Expr i) { body(unflatten(first + i, units)); });
}

}  // namespace salicon
