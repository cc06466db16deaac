#pragma once

#include <functional>

#include "ir/expr/expr.h"

namespace salicon {

/// Whether an expression mentions a symbol that has no value yet.
using IsUnknown = std::function<bool(Expr)>;

/// An upper bound in the other symbols. With `count` unknown, that of `min(count, length) + 1` is
/// `length + 1`, or less if the bounds of `count` allow.
Expr knownUpperBound(Expr expr, const IsUnknown& isUnknown);

}  // namespace salicon
