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
/// that no output needs are dropped, inputs excepted.
Graph rewrite(const Graph& graph, const RewriteRule& rule);

/// Appends a composite's body, applied to `operands`, and returns its result.
Value inlineBody(Builder& b, const Graph& body, const std::vector<Value>& operands,
                 const Origin& origin);

}  // namespace salicon
