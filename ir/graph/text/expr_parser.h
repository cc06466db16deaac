#pragma once

#include <map>
#include <string>

#include "ir/expr/expr.h"
#include "ir/graph/text/scanner.h"

namespace salicon::text {

/// By label.
using Symbols = std::map<std::string, Expr>;

/// From the loosest binding to the tightest: `and`; `< <= == >= >`; `+ -`; `* / %`; a minus sign,
/// `min(...)`, `max(...)` and parentheses.
Expr parseExpr(Scanner& in, const Symbols& symbols);

}  // namespace salicon::text
