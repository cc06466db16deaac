#pragma once

#include "ir/graph/builder.h"

namespace salicon {

/// The body of the Sort composite.
Value sortedPositions(Builder& b, Value keys, const Sort& sort);

}  // namespace salicon
