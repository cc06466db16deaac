#include "frontend/boundary/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "frontend/boundary/glob.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// An If pads its branches' results to one shape, and its own are cut from those.
Value behindViews(Value value) {
  while (value->as<View>() || value->isMap(Opcode::Cast)) value = value->operands[0];
  return value;
}

/// The If that a value is a result of, or null.
const If* ifBehind(Value value) {
  value = behindViews(value);
  return value->as<Result>() ? value->operands[0]->as<If>() : nullptr;
}

Value resultOf(const Graph& branch, Value result) {
  const Value padded = branch.outputs()[behindViews(result)->as<Result>()->index].value;
  return padded->asView<Pad>() ? padded->operands[0] : padded;
}

/// Whether it is empty whatever the inputs are, or is so in some branch.
bool isPlaceholder(Value value) {
  if (elementCount(value->shape()) == 0) return true;
  const If* choice = ifBehind(value);
  return choice && (isPlaceholder(resultOf(*choice->ifTrue, value)) ||
                    isPlaceholder(resultOf(*choice->ifFalse, value)));
}

/// Optimum's merged decoders have a branch return an empty constant for a cache that it does not
/// change. That stands for the old value, if it is empty on an axis where the state cannot be.
Value unlessPlaceholder(Builder& b, Value value, Value old) {
  const If* choice = ifBehind(value);
  if (!choice || value->dtype() != old->dtype() || value->rank() != old->rank()) return value;
  Expr isFilled = always();
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (old->shape()[axis].bounds().min > 0)
      isFilled = both(isFilled, less(0, value->shape()[axis]));
  }
  Expr keeps = negate(isFilled);
  if (!isPlaceholder(resultOf(*choice->ifTrue, value)))
    keeps = both(keeps, negate(choice->condition));
  if (!isPlaceholder(resultOf(*choice->ifFalse, value))) keeps = both(keeps, choice->condition);
  if (keeps.isConstant()) return value;
  return b.branch(
      negate(keeps), [&] { return std::vector{value}; }, [&] { return std::vector{old}; })[0];
}

/// Whether some node joins other rows to a piece of this extent.
bool appendsTo(const Graph& graph, Expr extent) {
  return std::ranges::any_of(graph.nodes(), [&](Value node) {
    const auto hasIt = [&](Value piece) {
      return piece->shape()[node->as<Concat>()->axis] == extent;
    };
    const auto within = [&](const Graph* body) { return appendsTo(*body, extent); };
    return (node->as<Concat>() && std::ranges::any_of(node->operands, hasIt)) ||
           std::ranges::any_of(bodiesOf(node->op), within);
  });
}

}  // namespace

std::map<std::string, std::string> matchState(const ImportOptions& options,
                                              const std::vector<std::string>& outputs,
                                              const std::vector<std::string>& inputs) {
  std::map<std::string, std::string> pairs;
  std::set<std::string> replaced;
  for (const auto& [from, to] : options.state) {
    if (std::ranges::count(from, '*') != std::ranges::count(to, '*')) {
      refuse(ErrorCode::OptionMismatch, "--state needs as many * in '{}' as in '{}'", to, from);
    }
    const size_t before = pairs.size();
    for (const std::string& output : outputs) {
      const std::optional<Captures> captures = matchGlob(from, output);
      if (!captures || pairs.contains(output)) continue;
      const std::string input = fillGlob(to, *captures);
      if (std::ranges::count(inputs, input) == 0) {
        throw Error(
            ErrorCode::OptionMismatch,
            "--state pairs output '{}' with '{}', which is not an input\n  the inputs are: {}",
            output, input, fmt::join(inputs, ", "))
            .withNearestName(input, inputs);
      }
      if (!replaced.insert(input).second)
        refuse(ErrorCode::OptionMismatch, "--state replaces input '{}' twice", input);
      pairs[output] = input;
    }
    if (pairs.size() == before) {
      throw Error(ErrorCode::OptionMismatch,
                  "--state names '{}', which matches no output\n  the outputs are: {}", from,
                  fmt::join(outputs, ", "))
          .withNearestName(from, outputs);
    }
  }
  return pairs;
}

void addStateOutput(Builder& b, const std::string& name, Value value, const std::string& input) {
  const std::vector<Value>& inputs = b.graph().inputs();
  const auto old =
      std::ranges::find(inputs, input, [](Value each) { return each->as<Input>()->name; });
  if (old == inputs.end())
    refuse(ErrorCode::OptionMismatch, "--state cannot replace input '{}', which --const freezes",
           input);
  const TensorType& type = (*old)->type;
  value = unlessPlaceholder(b, value, *old);
  bool fits = value->dtype() == type.dtype && value->shape().size() == type.shape.size();
  Shape shape = value->shape();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    if (!type.shape[axis].isConstant()) continue;
    fits = equal(shape[axis], type.shape[axis]) != 0;
    shape[axis] = type.shape[axis];
  }
  if (!fits) {
    refuse(
        ErrorCode::OptionMismatch,
        "it is {}, and cannot replace input '{}', which is {}\n  if that grows, give its dimension "
        "a range with --dim, from 0",
        toString(value->type), input, toString(type));
  }
  b.graph().addOutput(name, b.conform(value, shape, "the extents of state from run to run"),
                      static_cast<int>(old - inputs.begin()));
}

void requireEmptyCaches(const Graph& graph) {
  std::vector<Expr> given;
  for (int position = 0; Value input : graph.inputs()) {
    if (!graph.replacementOf(position++))
      std::ranges::copy(input->shape(), std::back_inserter(given));
  }
  for (const auto& [name, value, replaces] : graph.outputs()) {
    for (int axis = 0; replaces && axis < value->rank(); ++axis) {
      const Value old = graph.inputs()[*replaces];
      const Expr now = old->shape()[axis];
      const Expr next = value->shape()[axis];
      if (now.bounds().min == 0 || now == next || now.isConstant() ||
          std::ranges::count(given, now) > 0)
        continue;
      if (lessEqual(now, next) != always() && !appendsTo(graph, now)) continue;
      throw Error(ErrorCode::OptionMismatch,
                  "state '{}' grows along '{}', so it must start empty, and not with zeros",
                  old->as<Input>()->name, now.name())
          .withOption({"dim", fmt::format("0..{}", now.bounds().max), now.name()});
    }
  }
}

}  // namespace salicon::frontend
