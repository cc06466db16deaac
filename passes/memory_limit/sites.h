#pragma once

#include <functional>
#include <map>
#include <vector>

#include "ir/plan/plan.h"

// Leads from a plan back to the graph that it was made from.
namespace salicon {

/// A node, and the graph or the body that holds it.
struct Site {
  const Graph* graph = nullptr;
  Value node = nullptr;
  bool operator==(const Site&) const = default;
};

/// Numbers the nodes of a graph and of its bodies, in an attribute that comes through to the plan.
class Sites {
 public:
  explicit Sites(const Graph& graph);

  /// The graph with those numbers.
  const Graph& numbered() const { return numbered_; }
  const std::vector<Site>& all() const { return sites_; }
  /// Where a value of that graph's plan came from. It has no node if a pass made it from nothing.
  Site of(Value planned) const;
  /// The node of `graph` that is the site or holds it in a body. Null if there is none.
  Value enclosing(Site site, const Graph* graph) const;

 private:
  Graph number(const Graph& graph);

  std::vector<Site> sites_;
  std::map<const Graph*, Site> owners_;
  Graph numbered_;
};

/// `graph` with `replacement` in the place of `part`, which is itself or one of its bodies.
Graph replaced(const Graph& graph, const Graph& part, const Graph& replacement);

}  // namespace salicon
