#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"

namespace salicon {

/// Returns what stands for `node` in the new graph, where `operands` stand for its own. The result
/// has the node's type. Null keeps the node as it is.
using RewriteRule =
    std::function<Value(Builder& b, Value node, const std::vector<Value>& operands)>;

/// Builds a new graph by applying `rule` to each node in order. Equal nodes are merged, and nodes
/// that no output needs are dropped, inputs excepted. It does not enter bodies.
Graph rewrite(const Graph& graph, const RewriteRule& rule);

using Pass = std::function<Graph(const Graph&)>;

/// Applies a pass to every body of an If or a Loop, innermost first, and then to the graph itself.
Graph applyEverywhere(const Graph& graph, const Pass& pass);

/// The operation with `pass` applied to each of its own bodies.
Op withBodies(Op op, const Pass& pass);

/// Appends the nodes and the requirements of `body`, applied to `operands`, and returns its
/// outputs. The nodes keep their origins unless one is given.
std::vector<Value> inlineGraph(Graph& graph, const Graph& body, const std::vector<Value>& operands,
                               const Origin* origin = nullptr);

/// The graph with each symbol replaced by what `replace` returns for it, in its bodies too.
Graph substitute(const Graph& graph, const std::function<Expr(Expr symbol)>& replace);

}  // namespace salicon
