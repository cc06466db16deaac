#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/types/varying_shape.h"

namespace salicon {

/// Values for some of an entry's dimensions.
using Variant = std::map<Expr, int64_t, Expr::Order>;

/// One function of a library.
struct Entry {
  /// A C identifier.
  std::string name;
  Graph graph;
  VaryingShapes varyingShapes;
  /// `--tune-for`: each is planned as a graph of its own, on the same packed weights.
  std::vector<Variant> variants;
};

/// All that one library computes. Its entries share parameters (see parameters.h), variables and
/// state (see Input) by name.
struct Module {
  std::vector<Entry> entries;
};

}  // namespace salicon
