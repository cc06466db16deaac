#pragma once

#include <string>
#include <vector>

#include "ir/plan/plan.h"
#include "ir/plan/target.h"
#include "ir/types/varying_shape.h"

// A graph as a library's caller sees it.
namespace salicon {

/// The room for a port at its largest, and for all of them.
int64_t portBytes(const EntryPlan& entry, const Port& port);
int64_t portBytes(const EntryPlan& entry);

/// The device memory in which a context holds copies of host inputs and outputs. Entries share it,
/// position by position.
int64_t stagingBytesOf(const Plan& plan, const Target& target);

/// What one model and one context allocate or map on the target.
int64_t totalBytes(const Plan& plan, const Target& target);

/// "1x3x224x224 f32", followed by the bounds of any dimensions: ", batch=1..8".
std::string describeType(const Port& port);

/// Whether it mentions a symbol that is not known when a run starts.
bool dependsOnData(const Graph& graph, Expr expr);
bool dependsOnData(const Graph& graph, const Shape& shape);
bool dependsOnData(const Graph& graph, const VaryingShape& shape);

/// An extent of some state, and the extent that a run leaves in its place.
struct StateExtent {
  std::string state;
  Expr now;
  Expr next;
};

/// In the order of the inputs and their axes. A pair that several have is listed once.
std::vector<StateExtent> stateExtentsOf(const Graph& graph);

}  // namespace salicon
