#pragma once

#include "ir/graph/module.h"

namespace salicon {

/// Throws std::logic_error, naming the node, unless every node reads earlier nodes of this graph,
/// has the type that its operands give it, and mentions only symbols that are bound by then.
void verify(const Graph& graph);

/// The same for each entry. Besides, the entries' names differ and they agree on each variable.
void verify(const Module& module);

}  // namespace salicon
