#include "tools/options/dimensions.h"

#include <algorithm>

#include "backend/package/ports.h"
#include "ir/plan/upper_bounds.h"
#include "ir/support/error.h"
#include "tools/options/assumption.h"
#include "tools/options/text.h"

namespace salicon {
namespace {

std::string describe(const std::string& name, Expr dimension) {
  return name + "=" + formatBounds(dimension.bounds());
}

std::string describe(const Dimensions& dimensions) {
  std::string list;
  for (const auto& [name, dimension] : dimensions) {
    list += (list.empty() ? "the dimensions are " : ", ") + describe(name, dimension);
  }
  return list.empty() ? "every extent of the model's inputs is fixed" : list;
}

bool canHold(const std::vector<ShapeGuard>& assumptions, Expr also = always()) {
  std::vector<Expr> conditions = {also};
  for (const ShapeGuard& assumption : assumptions) conditions.push_back(assumption.condition);
  return UpperBounds(std::move(conditions)).of(0) == 0;
}

/// A run that would overfill the state is refused before it starts, so it needs no memory.
std::vector<ShapeGuard> stateLimitsOf(const Graph& graph, const Dimensions& dimensions) {
  std::vector<ShapeGuard> limits;
  for (const auto& [state, now, next] : stateExtentsOf(graph)) {
    const Expr fits = lessEqual(next, now.bounds().max);
    if (fits == always() || dependsOnData(graph, next)) continue;
    if (!canHold(limits, fits)) {
      refuse(ErrorCode::OptionMismatch,
             "state '{}' has room for {}, and every run would leave it with more: {}\n  {}", state,
             now.bounds().max, toString(next), describe(dimensions));
    }
    limits.push_back({fits, fmt::format("state '{}' would outgrow its bounds", state)});
  }
  return limits;
}

Variant resolveVariant(const NamedValues& request, const Dimensions& dimensions) {
  Variant variant;
  for (const auto& [name, value] : request) {
    const Expr dimension = findDimension(dimensions, "--tune-for", name);
    if (value < dimension.bounds().min || value > dimension.bounds().max) {
      refuse(ErrorCode::OptionMismatch, "--tune-for has {}={}, and the model has {}", name, value,
             describe(name, dimension));
    }
    if (!dimension.isConstant()) variant[dimension] = value;
  }
  return variant;
}

}  // namespace

Dimensions dimensionsOf(const Graph& graph, const std::map<std::string, Interval>& bounded) {
  Dimensions dimensions;
  for (const auto& [name, bounds] : bounded) {
    if (bounds.min == bounds.max) dimensions[name] = bounds.min;
  }
  for (const Expr symbol : graph.dimensions()) dimensions[symbol.name()] = symbol;
  return dimensions;
}

Expr findDimension(const Dimensions& dimensions, std::string_view flag, const std::string& name) {
  if (const auto found = dimensions.find(name); found != dimensions.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& entry : dimensions) names.push_back(entry.first);
  throw Error(ErrorCode::OptionMismatch,
              "{} names '{}', which is not a dimension of the model's inputs\n  {}", flag, name,
              describe(dimensions))
      .withNearestName(name, names);
}

std::vector<ShapeGuard> resolveAssumptions(const Graph& graph,
                                           const std::vector<std::string>& texts,
                                           const Dimensions& dimensions) {
  std::vector<ShapeGuard> assumptions = stateLimitsOf(graph, dimensions);
  for (const std::string& text : texts) {
    const Expr condition = parseAssumption(text, dimensions);
    if (condition == always()) continue;
    if (!canHold(assumptions, condition)) {
      refuse(ErrorCode::OptionMismatch, "--assume '{}' never holds{}\n  {}", text,
             canHold({}, condition)
                 ? " together with the assumptions before it and the state's bounds"
                 : "",
             describe(dimensions));
    }
    assumptions.push_back({condition, fmt::format("the shapes break --assume '{}'", text)});
  }
  return assumptions;
}

std::vector<Variant> resolveVariants(const std::vector<NamedValues>& requests,
                                     const Dimensions& dimensions,
                                     const std::vector<ShapeGuard>& assumptions) {
  std::vector<Variant> variants;
  for (const NamedValues& request : requests) {
    const Variant variant = resolveVariant(request, dimensions);
    if (variant.empty() || std::ranges::count(variants, variant) != 0) continue;
    Expr matches = always();
    for (const auto& [dimension, value] : variant) matches = both(matches, equal(dimension, value));
    if (!canHold(assumptions, matches)) {
      refuse(ErrorCode::OptionMismatch,
             "--tune-for {} names shapes that --assume or the state's bounds rule out",
             toString(variant));
    }
    variants.push_back(variant);
  }
  std::ranges::stable_sort(variants, std::greater{}, [](const Variant& it) { return it.size(); });
  return variants;
}

std::string toString(const Variant& variant) {
  std::string text;
  for (const auto& [dimension, value] : variant) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", dimension.name(), value);
  }
  return text;
}

}  // namespace salicon
