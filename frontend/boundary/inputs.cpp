#include "frontend/boundary/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/node/located.h"
#include "frontend/shapes/suggested_options.h"
#include "ir/support/error.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

using Names = std::vector<std::string>;
using Bounds = std::map<std::string, Interval>;

std::string describe(Interval bounds) {
  return bounds.min == bounds.max ? fmt::format("{}", bounds.min)
                                  : fmt::format("{}..{}", bounds.min, bounds.max);
}

/// "batchx3" would be hard to read, so a declared shape is written "[batch, 3]".
std::string describe(const DeclaredInput& input) {
  if (!input.shape) return fmt::format("{} of unknown rank", toString(input.dtype));
  Names extents;
  for (const auto& [size, name] : *input.shape) {
    extents.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  }
  return fmt::format("[{}] {}", fmt::join(extents, ", "), toString(input.dtype));
}

void requireKnown(const char* flag, const char* kind, const std::string& name, const Names& known) {
  if (std::ranges::count(known, name) > 0) return;
  if (known.empty())
    refuse(ErrorCode::OptionMismatch, "{} names '{}', but the model has no {}", flag, name, kind);
  throw Error(ErrorCode::OptionMismatch,
              "{} names '{}', which is not among the model's {}\n  they are: {}", flag, name, kind,
              fmt::join(known, ", "))
      .withNearestName(name, known);
}

void checkNames(const std::vector<DeclaredInput>& inputs, const ImportOptions& options,
                const std::set<std::string>& otherNames) {
  Names names;
  Names dimensions;
  for (const DeclaredInput& input : inputs) {
    names.push_back(input.name);
    for (const OutlinedExtent& extent : input.shape.value_or(OutlinedShape())) {
      if (extent.name.empty() || std::ranges::count(dimensions, extent.name) > 0) continue;
      dimensions.push_back(extent.name);
    }
  }
  for (const auto& entry : options.shapes) requireKnown("--shape", "inputs", entry.first, names);
  for (const auto& entry : options.constants) requireKnown("--const", "inputs", entry.first, names);
  for (const auto& entry : options.dimensions) {
    if (otherNames.contains(entry.first)) continue;
    requireKnown("--dim", "named dimensions", entry.first, dimensions);
  }
}

std::string dimensionName(const DeclaredInput& input, size_t axis) {
  const std::string& name = (*input.shape)[axis].name;
  return name.empty() ? fmt::format("{}_{}", input.name, axis) : name;
}

/// Bounds the input's open dimensions by `given`, which must agree with all that is known.
void applyShape(DeclaredInput& input, const std::vector<Interval>& given, const char* flag,
                Bounds& bounds) {
  if (!input.shape) input.shape.emplace(given.size());
  if (given.size() != input.shape->size()) {
    refuse(ErrorCode::OptionMismatch, "{} gives input '{}' {} axes, but it is {}", flag, input.name,
           given.size(), describe(input));
  }
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const std::optional<int64_t> size = (*input.shape)[axis].size;
    const Interval known =
        size ? Interval{*size, *size}
             : bounds.emplace(dimensionName(input, axis), given[axis]).first->second;
    if (known.min == given[axis].min && known.max == given[axis].max) continue;
    refuse(ErrorCode::OptionMismatch, "{} gives {} for axis {} of input '{}', which is {}{}", flag,
           describe(given[axis]), axis, input.name, describe(input),
           size ? "" : fmt::format(" with {} = {}", dimensionName(input, axis), describe(known)));
  }
}

/// Opens a batch that the exporter fixed at 1, if `given` asks for another. Inputs with the same
/// range share a dimension. Returns its name.
std::optional<std::string> freeBatch(DeclaredInput& input, const std::vector<Interval>& given,
                                     const Bounds& bounds) {
  if (!input.shape || input.shape->empty() || given.empty()) return std::nullopt;
  if (input.shape->front().size != 1 || (given[0].min == 1 && given[0].max == 1))
    return std::nullopt;
  const auto taken = bounds.find("batch");
  const bool shares = taken == bounds.end() || describe(taken->second) == describe(given[0]);
  input.shape->front() = {std::nullopt, shares ? "batch" : input.name + "_0"};
  return input.shape->front().name;
}

void checkConstant(DeclaredInput input, const Tensor& tensor) {
  if (tensor.dtype() != input.dtype) {
    refuse(ErrorCode::OptionMismatch, "--const gives {} for input '{}', which is {}",
           toString(tensor.type()), input.name, describe(input));
  }
  std::vector<Interval> given;
  for (int64_t extent : tensor.extents()) given.push_back({extent, extent});
  Bounds bounds;
  applyShape(input, given, "--const", bounds);
}

/// Many that are alike, as a cache's are, share a line.
std::string listInputs(const std::vector<const DeclaredInput*>& inputs) {
  constexpr int kMostApart = 3;
  std::map<std::string, int> counts;
  for (const DeclaredInput* input : inputs) ++counts[describe(*input)];
  std::string lines;
  for (const DeclaredInput* input : inputs) {
    const std::string type = describe(*input);
    int& count = counts[type];
    if (count > kMostApart) {
      lines += fmt::format("\n  input '{}' and {} more are {}", input->name, count - 1, type);
      count = 0;
    }
    if (count > 0) lines += fmt::format("\n  input '{}' is {}", input->name, type);
  }
  return lines;
}

void refuseOpenDimensions(const std::vector<DeclaredInput>& inputs, const Bounds& bounds,
                          bool hasState) {
  std::vector<const DeclaredInput*> open;
  SuggestedOptions suggested;
  for (const DeclaredInput& input : inputs) {
    Names named;
    Names sample;
    bool needsShape = !input.shape;
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const auto& [size, name] = (*input.shape)[axis];
      const auto found = bounds.find(dimensionName(input, axis));
      const bool isOpen = !size && found == bounds.end();
      sample.push_back(size ? std::to_string(*size) : isOpen ? "1" : describe(found->second));
      if (isOpen && name.empty()) needsShape = true;
      if (isOpen) named.push_back(name);
    }
    if (!needsShape && named.empty()) continue;
    open.push_back(&input);
    if (needsShape) {
      const std::string shape = input.shape ? fmt::to_string(fmt::join(sample, "x")) : "AxBx...";
      suggested.add({"shape", shape, input.name});
    } else {
      for (const std::string& name : named) suggested.add({"dim", "1", name});
    }
  }
  if (suggested.empty()) return;
  throw Error(ErrorCode::UnboundedDimension, "the model has dimensions without a bound{}",
              listInputs(open))
      .withFixes({{suggested.values, "with your sizes for the 1s, or ranges such as 1..32",
                   hasState ? "state that grows needs a range from 0, such as 0..1024" : ""}});
}

[[noreturn]] void refuseBatch(const std::string& reason) {
  throw Error(ErrorCode::OptionMismatch, "the model needs its batch of 1 here, since {}", reason)
      .withAdvice("export it with a dynamic batch");
}

Expr extentOf(const std::string& name, Interval bounds) {
  if (bounds.min < 0 || bounds.min > bounds.max) {
    refuse(ErrorCode::OptionMismatch, "dimension '{}' cannot be {}", name, describe(bounds));
  }
  return bounds.min == bounds.max ? Expr(bounds.min) : Expr::symbol(name, bounds);
}

}  // namespace

Inputs buildInputs(const std::vector<DeclaredInput>& inputs, const ImportOptions& options,
                   const std::set<std::string>& otherNames, Builder& builder) {
  checkNames(inputs, options, otherNames);
  Inputs built;
  std::map<std::string, Value>& values = built.values;
  std::vector<DeclaredInput> open;
  Bounds bounds = options.dimensions;
  for (DeclaredInput input : inputs) {
    if (auto frozen = options.constants.find(input.name); frozen != options.constants.end()) {
      checkConstant(input, frozen->second);
      builder.setOrigin({"Constant", input.name});
      values[input.name] = builder.constant(frozen->second);
      continue;
    }
    if (auto given = options.shapes.find(input.name); given != options.shapes.end()) {
      const std::optional<std::string> batch = freeBatch(input, given->second, bounds);
      applyShape(input, given->second, "--shape", bounds);
      if (batch) built.freedBatches.push_back(extentOf(*batch, bounds.at(*batch)));
    }
    open.push_back(std::move(input));
  }
  refuseOpenDimensions(open, bounds, !options.state.empty());

  for (const DeclaredInput& input : open) {
    if (values.contains(input.name)) refuse("the model has two inputs named '{}'", input.name);
    Shape shape;
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      const std::optional<int64_t> size = (*input.shape)[axis].size;
      const std::string name = dimensionName(input, axis);
      shape.push_back(size ? Expr(*size) : extentOf(name, bounds.at(name)));
    }
    builder.setOrigin({"Input", input.name});
    at({"Input", input.name}, [&] { requireWithinLimits(shape); });
    values[input.name] = builder.input(input.name, {input.dtype, shape});
  }
  return built;
}

void requireFreeBatch(const Inputs& inputs, const ShapeGuard& shapeGuard) {
  for (Expr batch : inputs.freedBatches) {
    if (!shapeGuard.condition.dependsOn(batch)) continue;
    if (substitute(shapeGuard.condition, batch, batch.bounds().max) != 0) continue;
    // The caller adds the node's name again.
    const std::string& message = shapeGuard.message;
    const size_t name = message.find("': ");
    refuseBatch(name == std::string::npos ? message : message.substr(name + 3));
  }
}

void requireBatchKept(const Inputs& inputs, Value input, Value output) {
  const Shape& before = input->shape();
  const Shape& after = output->shape();
  if (input->foldable || before.empty() || after.empty() || !after[0].isConstant()) return;
  for (Expr batch : inputs.freedBatches) {
    // Any extent may happen to equal a batch of one size, so there only a new first axis counts.
    const bool isKept = batch.isConstant()
                            ? after[0] != 1 || (after.size() > before.size() && after[1] == batch)
                            : std::ranges::count(after, batch) > 0;
    if (before[0] == batch && !isKept)
      refuseBatch(fmt::format("{} would become {}", toString(before), toString(after)));
  }
}

}  // namespace salicon::frontend
