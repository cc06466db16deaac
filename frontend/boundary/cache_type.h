#pragma once

#include "ir/graph/graph.h"

namespace salicon::frontend {

/// `--cache`: stores in this type the state that grows along `length`. Whatever reads it gets the
/// rounded values, of new rows too. I8 comes with more state: a scale for each block of a row.
/// Refuses state that is not floats which a run appends to.
Graph retypeCache(const Graph& graph, Expr length, DType dtype);

}  // namespace salicon::frontend
