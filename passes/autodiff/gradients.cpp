#include "passes/autodiff/gradients.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/support/error.h"
#include "passes/autodiff/rules.h"
#include "passes/autodiff/sweep.h"
#include "passes/canonical/passes.h"
#include "passes/loops/passes.h"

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

/// What the passes could no longer do once the backward pass reads the values inside a formula.
Graph prepareForGradients(const Graph& graph) {
  return hoistSlices(raiseComposites(simplifyKeepingSlopes(graph)));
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

/// The position among the parameters of the one that the node is a copy of.
std::optional<size_t> placeAmong(const std::vector<Value>& parameters, Value node) {
  if (!node->as<Constant>()) return std::nullopt;
  const auto found = std::ranges::find_if(parameters, [&](Value each) {
    return each->as<Constant>()->parameter == node->as<Constant>()->parameter &&
           each->op == node->op;
  });
  return found == parameters.end() ? std::nullopt : std::optional(found - parameters.begin());
}

void noteCopiesInBodies(Value control, const std::vector<Value>& parameters,
                        std::set<size_t>& places) {
  for (const Graph* body : bodiesOf(control->op)) {
    for (Value node : body->nodes()) {
      if (const auto place = placeAmong(parameters, node)) places.insert(*place);
      noteCopiesInBodies(node, parameters, places);
    }
  }
}

/// With a further input in place of each parameter. Bodies that have a copy capture that input.
Graph withParametersAsInputs(const Graph& graph, const std::vector<Value>& parameters) {
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  for (Value input : graph.inputs()) twins[input] = b.copy(input, {});
  std::vector<Value> inputs;
  inputs.reserve(parameters.size());
  for (Value each : parameters) inputs.push_back(b.input("parameter", each->type));
  for (Value node : graph.nodes()) {
    if (const auto place = placeAmong(parameters, node)) twins[node] = inputs[*place];
    if (twins[node]) continue;
    std::set<size_t> places;
    noteCopiesInBodies(node, parameters, places);
    std::vector<Value> operands = twinsOf(node->operands, twins);
    std::vector<Value> captured;
    for (const size_t place : places) {
      operands.push_back(inputs[place]);
      captured.push_back(parameters[place]);
    }
    const auto capture = [&](const Graph& body) { return withParametersAsInputs(body, captured); };
    twins[node] =
        result.append(withBodies(node->op, capture), operands, node->type, node->attributes);
  }
  copyOutputs(graph, twins, result);
  copyShapeGuards(graph, result);
  return result;
}

}  // namespace

Differentiated differentiate(Builder& b, const Graph& graph, const std::vector<Value>& inputs,
                             const std::vector<bool>& wanted, Value scale) {
  const Graph exposed = gradients::exposeControlFlow(prepareForGradients(graph));
  reserveSymbols(b, exposed);
  const Value seed = seedOf(b, graph, scale);
  gradients::Sweep sweep(b, gradients::keepCarriedValues(exposed), inputs, wanted);
  sweep.run({seed});
  Differentiated result{sweep.outputs()};
  for (size_t i = 0; i < inputs.size(); ++i) result.gradients.push_back(sweep.takeInput(i));
  return result;
}

Graph addGradients(const Graph& graph, const std::vector<Value>& parameters) {
  Graph result;
  Builder b(result);
  std::vector<Value> inputs;
  for (Value input : graph.inputs()) inputs.push_back(b.copy(input, {}));
  std::vector<bool> wanted(inputs.size());
  for (Value parameter : parameters) inputs.push_back(b.copy(parameter, {}));
  wanted.resize(inputs.size(), true);
  const auto [outputs, all] =
      differentiate(b, withParametersAsInputs(graph, parameters), inputs, wanted, nullptr);
  for (size_t i = 0; const Output& output : graph.outputs()) {
    result.addOutput(output.name, outputs[i++], output.replaces);
  }
  for (size_t i = graph.inputs().size(); Value parameter : parameters) {
    const Value gradient = all[i++];
    result.addOutput(parameter->as<Constant>()->parameter + ".grad",
                     gradient ? gradient : gradients::zeros(b, parameter->type));
  }
  return result;
}

}  // namespace salicon
