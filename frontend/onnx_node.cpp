#include "frontend/onnx_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/evaluator.h"

namespace salicon::frontend {
namespace {

/// Says what keeps `value` from being known while compiling, and which flags would settle it.
[[noreturn]] void refuseUnknown(int index, Value value) {
  std::vector<std::string> flags;
  const auto suggest = [&](const std::string& flag) {
    if (std::ranges::find(flags, flag) == flags.end()) flags.push_back(flag);
  };
  bool readsData = false;
  std::unordered_set<Value> seen;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (node->foldable || !seen.insert(node).second) continue;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    if (const auto* input = node->as<Input>()) {
      readsData = true;
      suggest(fmt::format("--const {}=FILE", input->name));
      continue;
    }
    Elements mentioned = node->shape();
    if (const auto* iota = node->as<Iota>()) mentioned.push_back(iota->start);
    for (Expr expr : mentioned) {
      for (Expr symbol : expr.symbols()) suggest(fmt::format("--dim {}=N", symbol.name()));
    }
  }
  refuse("input {} must be known when compiling, but depends on {}\n  try: {}", index,
         readsData ? "the model's inputs" : "a dimension that is not fixed", fmt::join(flags, " "));
}

}  // namespace

OnnxNode::OnnxNode(int opset, std::vector<Value> inputs, std::vector<bool> outputs,
                   std::map<std::string, Attribute> attributes, KnownIntegers& known)
    : opset_(opset),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      attributes_(std::move(attributes)),
      known_(known) {}

bool OnnxNode::hasInput(int index) const {
  return std::cmp_less(index, inputs_.size()) && inputs_[index] != nullptr;
}

Value OnnxNode::input(int index) const {
  if (!hasInput(index)) refuse("input {} is missing", index);
  return inputs_[index];
}

Value OnnxNode::input(int index, int lowestRank) const {
  const Value value = input(index);
  if (value->rank() < lowestRank) {
    refuse("input {} is {}, but needs at least {} axes", index, toString(value->type), lowestRank);
  }
  return value;
}

std::vector<Value> OnnxNode::inputs() const {
  std::vector<Value> values{input(0)};
  for (int index = 1; std::cmp_less(index, inputs_.size()); ++index) values.push_back(input(index));
  return values;
}

Tensor OnnxNode::folded(int index) const {
  if (!input(index)->foldable) refuseUnknown(index, input(index));
  return fold(input(index));
}

Elements OnnxNode::expressionsOf(int index) const {
  const std::optional<Elements> elements = knownElements(input(index));
  return elements ? *elements : toShape(integersOf(index));
}

Integers OnnxNode::integersOf(int index) const {
  if (isFloat(input(index)->dtype())) {
    refuse("input {} is {}, but must hold integers", index, toString(input(index)->type));
  }
  const Tensor values = folded(index);
  Integers result(values.size());
  for (int64_t i = 0; i < values.size(); ++i) result[i] = values.at(i).integer;
  return result;
}

Reals OnnxNode::realsOf(int index) const {
  const Tensor values = folded(index);
  Reals result(values.size());
  for (int64_t i = 0; i < values.size(); ++i) result[i] = values.at(i).toDouble();
  return result;
}

Scalar OnnxNode::scalarOf(int index) const {
  const Tensor value = folded(index);
  requireLength(fmt::format("input {}", index), value.size(), 1);
  return value.at(0);
}

template <typename Kind>
Kind OnnxNode::attribute(const std::string& name, std::optional<Kind> fallback,
                         const char* kind) const {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    if (!fallback) refuse("attribute '{}' is missing", name);
    return std::move(*fallback);
  }
  const auto* value = std::get_if<Kind>(&found->second);
  if (!value) refuse("attribute '{}' must be {}", name, kind);
  return *value;
}

int64_t OnnxNode::integer(const std::string& name, std::optional<int64_t> fallback) const {
  return attribute(name, fallback, "an integer");
}

double OnnxNode::real(const std::string& name, std::optional<double> fallback) const {
  return attribute(name, fallback, "a float");
}

std::string OnnxNode::text(const std::string& name, std::optional<std::string> fallback) const {
  return attribute(name, std::move(fallback), "a string");
}

Integers OnnxNode::integers(const std::string& name, std::optional<Integers> fallback) const {
  return attribute(name, std::move(fallback), "a list of integers");
}

Reals OnnxNode::reals(const std::string& name) const {
  return attribute<Reals>(name, {}, "a list of floats");
}

Tensor OnnxNode::tensor(const std::string& name) const {
  return attribute<Tensor>(name, {}, "a tensor");
}

std::string OnnxNode::choice(const std::string& name,
                             const std::vector<std::string>& choices) const {
  std::string value = text(name, choices[0]);
  if (std::ranges::find(choices, value) == choices.end()) {
    refuse("attribute '{}' is '{}', but must be one of {}", name, value, fmt::join(choices, ", "));
  }
  return value;
}

DType OnnxNode::dtype(const std::string& name, std::optional<DType> fallback) const {
  return fallback && !has(name) ? *fallback : toDType(integer(name));
}

int OnnxNode::axis(int rank, std::optional<int64_t> fallback) const {
  return toAxis(integer("axis", fallback), rank);
}

Elements OnnxNode::expressionList(const std::string& name, int index) const {
  return hasInput(index) ? expressionsOf(index) : toShape(integers(name, Integers{}));
}

Integers OnnxNode::integerList(const std::string& name, int index) const {
  return hasInput(index) ? integersOf(index) : integers(name, Integers{});
}

int toAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes toAxes(const Integers& axes, int rank) {
  Axes result;
  for (int64_t axis : axes) {
    if (std::ranges::count(result, toAxis(axis, rank)) > 0) refuse("axis {} is repeated", axis);
    result.push_back(toAxis(axis, rank));
  }
  return result;
}

void requireLength(std::string_view what, size_t length, size_t expected) {
  if (length != expected) refuse("{} has {} elements, but needs {}", what, length, expected);
}

}  // namespace salicon::frontend
