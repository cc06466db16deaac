#pragma once

#include <functional>
#include <vector>

#include "ir/graph/builder.h"

namespace salicon {

/// Returns what stands for `node` in the new graph, where `operands` stand for its own. The result
/// has the node's type. Null keeps the node as it is.
using RewriteRule =
    std::function<Value(Builder& b, Value node, const std::vector<Value>& operands)>;

/// Builds a new graph by applying `rule` to each node in order. Equal nodes are merged, and nodes
/// that no output needs are dropped, inputs excepted. It does not enter bodies.
Graph rewrite(const Graph& graph, const RewriteRule& rule);

/// What `rewrite` does besides its rule.
Graph withoutRedundantNodes(const Graph& graph);

/// The same nodes, one for one, after `edit` has seen each one's operation and attributes.
Graph copyOf(const Graph& graph, const std::function<void(Value, Op&, Attributes&)>& edit = {});

// For a pass that builds its graph by hand. A value's *twin* is what stands for it there.
std::vector<Value> twinsOf(const std::vector<Value>& values, const ValueMap<Value>& twins);
void copyOutputs(const Graph& from, const ValueMap<Value>& twins, Graph& to);
void copyShapeGuards(const Graph& from, Graph& to);

using Pass = std::function<Graph(const Graph&)>;

/// Applies a pass to every body of an If or a Loop, innermost first, and then to the graph itself.
Graph applyEverywhere(const Graph& graph, const Pass& pass);

/// The operation with `pass` applied to each of its own bodies.
Op withBodies(Op op, const Pass& pass);

/// Appends the nodes and the shape guards of `body`, applied to `operands`, and returns its
/// outputs. The nodes keep their attributes unless others are given.
std::vector<Value> inlineGraph(Graph& graph, const Graph& body, const std::vector<Value>& operands,
                               const Attributes* attributes = nullptr);

/// The graph with each symbol replaced by what `replace` returns for it, in its bodies too.
Graph substitute(const Graph& graph, const std::function<Expr(Expr symbol)>& replace);

}  // namespace salicon
