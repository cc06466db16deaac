#pragma once

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

// Along which axes a node can be computed a slice at a time.
namespace salicon {

/// For each operand, the axis of which a slice is enough. One that has none is needed whole.
using OperandAxes = std::vector<std::optional<int>>;

/// What a slice of the result along `axis` needs, or nothing if the node cannot be cut there.
std::optional<OperandAxes> separate(Value node, int axis);

/// Each way to cut the terms of a Reduce or a Contract, whose partial results then combine.
std::vector<OperandAxes> separateTerms(Value node);

/// Whether it is a slice or a window along `axis`, whose positions are then not its operand's.
bool shifts(Value node, int axis);

/// `dividend / divisor`, if that is provably whole.
std::optional<Expr> exactQuotient(Expr dividend, Expr divisor);

}  // namespace salicon
