#pragma once

#include <map>
#include <string>

#include "ir/types/type.h"

namespace salicon {

/// The shape of an output whose rank depends on the run. The graph has the same elements in the
/// same order, under a shape of the largest rank.
struct VaryingShape {
  Expr rank;
  /// As many as the largest rank. Those from `rank` on are 1.
  Shape extents;
};

/// By the outputs' names.
using VaryingShapes = std::map<std::string, VaryingShape>;

}  // namespace salicon
