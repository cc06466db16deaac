#include "frontend/node/onnx_node.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "frontend/node/malformed.h"
#include "ir/eval/evaluator.h"
#include "ir/support/error.h"
#include "ir/types/limits.h"

namespace salicon::frontend {

OnnxNode OnnxNode::withInputs(int opset, const std::vector<Value>& inputs) const {
  OnnxNode other = *this;
  other.parts_.opset = opset;
  other.parts_.inputs.assign(inputs.begin(), inputs.end());
  return other;
}

bool OnnxNode::hasInput(int index) const {
  return index < inputCount() && !isAbsent(parts_.inputs[index]);
}

OnnxValue OnnxNode::operand(int index) const {
  readInputs_.insert(index);
  return hasInput(index) ? parts_.inputs[index] : OnnxValue();
}

Value OnnxNode::input(int index) const {
  return tensorOf(operand(index), fmt::format("input {}", index));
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
  for (int index = 1; index < inputCount(); ++index) values.push_back(input(index));
  return values;
}

Tensor OnnxNode::folded(int index) const {
  if (const Value value = input(index); value->foldable) {
    requireFewEnough(elementCount(value->shape()).value(),
                     fmt::format("elements in input {}", index));
    return fold(value);
  }
  const SuggestedOptions suggested = optionsToFix(index);
  throw Error(ErrorCode::NeedsConstant, "input {} must be known when compiling, but depends on {}",
              index,
              suggested.has("const") ? "the model's inputs" : "a dimension that is not fixed")
      .withFixes(suggested.empty() ? std::vector<Fix>() : std::vector{Fix{suggested.values}});
}

SuggestedOptions OnnxNode::optionsToFix(int index) const {
  SuggestedOptions suggested;
  context_.extents.addOptionsToFix(input(index), suggested);
  return suggested;
}

Elements OnnxNode::expressionsOf(int index) const {
  const Value value = input(index);
  if (isFloat(value->dtype()) || !KnownIntegers::isSmall(value)) return toShape(integersOf(index));
  return context_.extents.elementsOf(value);
}

Expr OnnxNode::expressionOf(int index) const {
  const Elements elements = expressionsOf(index);
  requireLength(fmt::format("input {}", index), elements.size(), 1);
  return elements[0];
}

Expr OnnxNode::sizeFrom(Value scalar) const {
  for (const std::string& name : parts_.extentNames) context_.extents.name(scalar, name);
  return context_.extents.elementsOf(scalar).at(0);
}

Expr OnnxNode::bindExtent(Value count, Expr most) const {
  const auto limit = context_.extents.limitOf(parts_.extentNames);
  const int64_t highest = std::min(most.bounds().max, extentLimit().value_or(INT64_MAX));
  return context_.builder.bindDim(count, limit ? limit->name : parts_.extentNames.at(0),
                                  {0, std::max<int64_t>(highest, 0)});
}

std::optional<int64_t> OnnxNode::extentLimit() const {
  const auto limit = context_.extents.limitOf(parts_.extentNames);
  return limit ? std::optional(limit->bounds.max) : std::nullopt;
}

void OnnxNode::refuseUnbounded(Expr extent, std::string_view what) const {
  context_.extents.requireBounded(extent);
  throw Error(ErrorCode::UnboundedDimension, "{} depends on the model's data, and has no bound",
              what)
      .withOption({"dim", "0..N", parts_.extentNames.at(0)}, "with the most that it can be for N");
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

Reals OnnxNode::realsOf(int index) const { return toReals(folded(index)); }

Scalar OnnxNode::scalarOf(int index) const {
  const Tensor value = folded(index);
  requireLength(fmt::format("input {}", index), value.size(), 1);
  return value.at(0);
}

template <typename Kind>
Kind OnnxNode::attribute(const std::string& name, std::optional<Kind> fallback,
                         const char* kind) const {
  const auto found = parts_.attributes.find(name);
  if (found == parts_.attributes.end()) {
    if (!fallback) throw Malformed("attribute '{}' is missing", name);
    return std::move(*fallback);
  }
  readAttributes_->insert(name);
  const auto* value = std::get_if<Kind>(&found->second);
  if (!value) throw Malformed("attribute '{}' must be {}", name, kind);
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

Reals OnnxNode::reals(const std::string& name, std::optional<Reals> fallback) const {
  return attribute(name, std::move(fallback), "a list of floats");
}

Texts OnnxNode::texts(const std::string& name, std::optional<Texts> fallback) const {
  return attribute(name, std::move(fallback), "a list of strings");
}

Subgraph OnnxNode::subgraph(const std::string& name) const {
  return attribute<Subgraph>(name, {}, "a graph");
}

Tensor OnnxNode::tensor(const std::string& name) const {
  return attribute<Tensor>(name, {}, "a tensor");
}

int64_t OnnxNode::positive(const std::string& name) const {
  const int64_t value = integer(name);
  if (value < 1) refuse("attribute '{}' is {}, but must be positive", name, value);
  requireModest(value, fmt::format("attribute '{}'", name));
  return value;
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

Texts OnnxNode::unreadAttributes() const {
  Texts names;
  for (const auto& entry : parts_.attributes) {
    if (!readAttributes_->contains(entry.first)) names.push_back(entry.first);
  }
  return names;
}

std::vector<int> OnnxNode::unreadInputs() const {
  std::vector<int> indices;
  for (int index = 0; index < inputCount(); ++index) {
    if (hasInput(index) && !readInputs_.contains(index)) indices.push_back(index);
  }
  return indices;
}

int toAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes toAxes(const Integers& axes, int rank) {
  requireWithinLimits(Shape(rank, 1));
  Axes result;
  for (int64_t axis : axes) {
    if (contains(result, toAxis(axis, rank))) refuse("axis {} is repeated", axis);
    result.push_back(toAxis(axis, rank));
  }
  return result;
}

Reals toReals(const Tensor& tensor) {
  Reals values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.at(i).toDouble();
  return values;
}

}  // namespace salicon::frontend
