#pragma once

#include "ir/graph/builder.h"

// A rule takes the gradient of the loss by a node's result, and builds that by one operand. Null
// stands for zeros.
namespace salicon::gradients {

Value ofMap(Builder& b, Value node, Value gradient, int operand);
Value ofView(Builder& b, Value node, Value gradient);
Value ofConcat(Builder& b, Value node, Value gradient, int operand);
Value ofGather(Builder& b, Value node, Value gradient);
Value ofScatter(Builder& b, Value node, Value gradient, int operand);
Value ofReduce(Builder& b, Value node, Value gradient);
Value ofScan(Builder& b, Value node, Value gradient);
Value ofContract(Builder& b, Value node, Value gradient, int operand);

/// Null where the composite has no better rule than those of its body.
Value ofComposite(Builder& b, Value node, Value gradient, int operand);

/// The graph with their bodies in place of the composites that hold a Loop or bind a symbol, which
/// must be seen before the sweep.
Graph exposeControlFlow(const Graph& graph);

/// `x`, if the value is `1 / (1 + exp(-x))`, or else null.
Value logitsOf(Value value);

/// Throws the Error for a node that has no rule.
[[noreturn]] void refuseGradient(Value node, std::string_view reason = "");

/// Adds a gradient, which may be null. That by a table that is looked up goes straight into its
/// rows.
Value accumulate(Builder& b, Value sum, Value gradient);

Value zeros(Builder& b, const TensorType& type);
/// `value` where the condition holds, and 0 elsewhere.
Value where(Builder& b, Value condition, Value value);

}  // namespace salicon::gradients
