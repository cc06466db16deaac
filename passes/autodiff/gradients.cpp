#include "passes/autodiff/gradients.h"

#include "ir/support/error.h"
#include "passes/autodiff/rules.h"
#include "passes/autodiff/sweep.h"

namespace salicon {
namespace {

/// Keeps the builder from giving a new symbol the name of one in the graph.
void reserveSymbols(Builder& b, const Graph& graph) {
  for (Value node : graph.nodes()) {
    if (const auto* bind = node->as<BindDim>()) b.newSymbol(bind->symbol.name(), {});
    if (const auto* loop = node->as<Loop>()) b.newSymbol(loop->index.name(), {});
    for (const Graph* body : bodiesOf(node->op)) reserveSymbols(b, *body);
  }
}

/// The gradient of the scaled loss by the loss.
Value seedOf(Builder& b, const Graph& graph, Value scale) {
  const auto [name, loss, replaced] = graph.outputs().at(0);
  if (!isFloat(loss->dtype()) || elementCount(loss->shape()) != 1) {
    throw Error(ErrorCode::CannotTrain, "gradients need a loss as the first output, and '{}' is {}",
                name, toString(loss->type))
        .withOption({"loss", "mse"})
        .withOption({"loss", "bce"})
        .withOption({"loss", "cross-entropy"})
        .withOption({"output", "NAME"});
  }
  return b.broadcast(scale ? b.cast(scale, loss->dtype()) : b.scalar(loss->dtype(), 1),
                     loss->shape());
}

}  // namespace

Differentiated differentiate(Builder& b, const Graph& graph, const std::vector<Value>& inputs,
                             const std::vector<bool>& wanted, Value scale) {
  const Graph exposed = gradients::exposeControlFlow(graph);
  reserveSymbols(b, exposed);
  const Value seed = seedOf(b, graph, scale);
  const std::vector<Value> noConstants;
  gradients::Sweep sweep(b, noConstants, gradients::keepCarriedValues(exposed), inputs, wanted);
  sweep.run({seed});
  Differentiated result{sweep.outputs()};
  for (size_t i = 0; i < inputs.size(); ++i) result.gradients.push_back(sweep.takeInput(i));
  return result;
}

Graph addGradients(const Graph& graph, const std::vector<Value>& variables) {
  Graph result;
  Builder b(result);
  const Graph exposed = gradients::exposeControlFlow(graph);
  reserveSymbols(b, exposed);
  std::vector<Value> inputs;
  for (Value input : graph.inputs()) inputs.push_back(b.copy(input, {}));
  gradients::Sweep sweep(b, variables, gradients::keepCarriedValues(exposed), inputs,
                         std::vector<bool>(inputs.size()));
  for (size_t i = 0; const Output& output : graph.outputs()) {
    result.addOutput(output.name, sweep.outputs()[i++], output.replaces);
  }
  sweep.run({seedOf(b, graph, nullptr)});
  for (Value variable : variables) {
    const Value gradient = sweep.takeVariable(variable);
    result.addOutput(variable->as<Constant>()->parameter + ".grad",
                     gradient ? gradient : gradients::zeros(b, variable->type));
  }
  return result;
}

}  // namespace salicon
