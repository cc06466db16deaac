#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/module.h"

// The flags that speak of dimensions, which mean something only once the model is imported.
// Each function throws Error, naming the flag, if they do not fit the model.
namespace salicon {

/// By name: a symbol, or the constant that `--dim` fixed it to.
using Dimensions = std::map<std::string, Expr>;

Dimensions dimensionsOf(const Graph& graph, const std::map<std::string, Interval>& bounded);
Expr findDimension(const Dimensions& dimensions, std::string_view flag, const std::string& name);

/// That the state stays within its bounds, and then each `--assume`. Some run meets them all.
std::vector<ShapeGuard> resolveAssumptions(const Graph& graph,
                                           const std::vector<std::string>& texts,
                                           const Dimensions& dimensions);

/// One `--tune-for`, as given and with its names resolved.
using NamedValues = std::map<std::string, int64_t>;

/// A run takes the first that matches, so those that fix more come first. None is listed twice.
std::vector<Variant> resolveVariants(const std::vector<NamedValues>& requests,
                                     const Dimensions& dimensions,
                                     const std::vector<ShapeGuard>& assumptions);

/// "batch=1,seq=1"
std::string toString(const Variant& variant);

}  // namespace salicon
