#include "frontend/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "frontend/glob.h"
#include "ir/error.h"
#include "ir/spelling.h"

namespace salicon::frontend {
namespace {

/// Optimum's merged decoders return an empty batch for a cache that a branch does not change. So a
/// value that is empty on an axis where the state cannot be stands for the old one.
Value unlessEmpty(Builder& b, Value value, Value old) {
  if (value->dtype() != old->dtype() || value->rank() != old->rank()) return value;
  Expr isFilled = always();
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (old->shape()[axis].bounds().min > 0)
      isFilled = both(isFilled, less(0, value->shape()[axis]));
  }
  if (isFilled.isConstant()) return value;
  return b.branch(
      isFilled, [&] { return std::vector{value}; }, [&] { return std::vector{old}; })[0];
}

}  // namespace

std::map<std::string, std::string> matchState(const ImportOptions& options,
                                              const std::vector<std::string>& outputs,
                                              const std::vector<std::string>& inputs) {
  std::map<std::string, std::string> pairs;
  std::set<std::string> replaced;
  for (const auto& [from, to] : options.state) {
    if (std::ranges::count(from, '*') != std::ranges::count(to, '*')) {
      refuse("--state needs as many * in '{}' as in '{}'", to, from);
    }
    const size_t before = pairs.size();
    for (const std::string& output : outputs) {
      const std::optional<Captures> captures = matchGlob(from, output);
      if (!captures || pairs.contains(output)) continue;
      const std::string input = fillGlob(to, *captures);
      if (std::ranges::count(inputs, input) == 0) {
        refuse("--state pairs output '{}' with '{}', which is not an input\n  the inputs are: {}{}",
               output, input, fmt::join(inputs, ", "), didYouMean(input, inputs));
      }
      if (!replaced.insert(input).second) refuse("--state replaces input '{}' twice", input);
      pairs[output] = input;
    }
    if (pairs.size() == before) {
      refuse("--state names '{}', which matches no output\n  the outputs are: {}{}", from,
             fmt::join(outputs, ", "), didYouMean(from, outputs));
    }
  }
  return pairs;
}

void addStateOutput(Builder& b, const std::string& name, Value value, const std::string& input) {
  const std::vector<Value>& inputs = b.graph().inputs();
  const auto old =
      std::ranges::find(inputs, input, [](Value each) { return each->as<Input>()->name; });
  if (old == inputs.end())
    refuse("--state cannot replace input '{}', which --const freezes", input);
  const TensorType& type = (*old)->type;
  value = unlessEmpty(b, value, *old);
  bool fits = value->dtype() == type.dtype && value->shape().size() == type.shape.size();
  Shape shape = value->shape();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    if (!type.shape[axis].isConstant()) continue;
    fits = equal(shape[axis], type.shape[axis]) != 0;
    shape[axis] = type.shape[axis];
  }
  if (!fits) {
    refuse(
        "it is {}, and cannot replace input '{}', which is {}\n  if that grows, give its dimension "
        "a range with --dim, from 0",
        toString(value->type), input, toString(type));
  }
  b.graph().addOutput(name, b.conform(value, shape, "the extents of state from run to run"),
                      static_cast<int>(old - inputs.begin()));
}

}  // namespace salicon::frontend
