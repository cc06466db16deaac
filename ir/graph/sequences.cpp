#include "ir/graph/sequences.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon {

std::optional<Sequences> Sequences::of(const Graph& graph) {
  const auto names =
      std::ranges::find_if(graph.inputs(), [](Value it) { return it->as<Input>()->slots > 0; });
  if (names == graph.inputs().end()) return std::nullopt;
  const int64_t slots = (*names)->as<Input>()->slots;
  Sequences sequences{slots, (*names)->shape()[0], Expr::symbol("sequence#", {0, slots - 1}),
                      heldDimensions(graph)};
  for (Value input : graph.givenInputs()) {
    for (Expr extent : givenShape(input)) std::erase(sequences.lengths, extent);
  }
  return sequences;
}

bool Sequences::varies(Expr expr) const {
  return expr.dependsOn(index) ||
         std::ranges::any_of(lengths, [&](Expr length) { return expr.dependsOn(length); });
}

bool Sequences::varies(const std::vector<Expr>& exprs) const {
  return std::ranges::any_of(exprs, [&](Expr expr) { return varies(expr); });
}

Graph withSlots(const Graph& graph, int64_t slots) {
  if (std::ranges::count(graph.inputs(), "slots", [](Value it) { return it->as<Input>()->name; }) >
      0)
    refuse(ErrorCode::OptionMismatch,
           "--slots adds an input 'slots', and the model has one already");
  if (std::ranges::count(graph.dimensions(), "sequences", &Expr::name) > 0) {
    refuse(ErrorCode::OptionMismatch,
           "--slots adds a dimension 'sequences', and the model has one already");
  }
  Graph result = copyOf(graph);
  result.append(Input{.name = "slots", .slots = slots}, {},
                {DType::I64, {Expr::symbol("sequences", {1, slots})}}, {{"Input", "slots"}});
  return result;
}

ValueMap<bool> findPerSequence(const Graph& graph) {
  ValueMap<bool> isOwn(graph);
  const std::optional<Sequences> sequences = Sequences::of(graph);
  if (!sequences) return isOwn;
  for (const Output& output : graph.outputs()) {
    if (output.replaces) isOwn[graph.inputs()[*output.replaces]] = true;
  }
  for (Value node : graph.nodes()) {
    if (node->as<Input>() || node->as<Stack>()) continue;
    isOwn[node] = sequences->varies(symbolsOf(node)) ||
                  std::ranges::any_of(node->operands, [&](Value in) -> bool { return isOwn[in]; });
  }
  return isOwn;
}

bool restartsSequences(const Graph& graph) {
  return std::ranges::any_of(graph.outputs(), [&](const Output& it) {
    return it.replaces && it.name == kHasEncoded && it.value->shape() == Shape{1};
  });
}

std::vector<Expr> heldDimensions(const Graph& graph) {
  std::vector<Expr> held;
  for (int position = 0; Value input : graph.inputs()) {
    if (!graph.replacementOf(position++)) continue;
    for (Expr extent : input->shape()) {
      if (!extent.isConstant() && std::ranges::count(held, extent) == 0) held.push_back(extent);
    }
  }
  return held;
}

std::optional<Chunks> Chunks::of(const Graph& graph) {
  for (Value input : graph.inputs()) {
    if (!input->as<Input>()->longestInChunks) continue;
    const int64_t tokens = input->shape().back().bounds().max;
    return Chunks{input, tokens, std::max(tokens, input->shape().front().bounds().max)};
  }
  return std::nullopt;
}

}  // namespace salicon
