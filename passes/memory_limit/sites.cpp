#include "passes/memory_limit/sites.h"

#include "ir/graph/rewrite.h"

namespace salicon {

Sites::Sites(const Graph& graph) : numbered_(number(graph)) {}

Graph Sites::number(const Graph& graph) {
  return copyOf(graph, [&](Value node, Op& op, Attributes& attributes) {
    attributes.site = static_cast<int>(sites_.size());
    sites_.push_back({&graph, node});
    op = withBodies(std::move(op), [&](const Graph& body) {
      owners_[&body] = {&graph, node};
      return number(body);
    });
  });
}

Site Sites::of(Value planned) const {
  const std::optional<int> site = planned->attributes.site;
  return site ? sites_[*site] : Site();
}

Value Sites::enclosing(Site site, const Graph* graph) const {
  while (site.graph != graph && owners_.contains(site.graph)) site = owners_.at(site.graph);
  return site.graph == graph ? site.node : nullptr;
}

Graph replaced(const Graph& graph, const Graph& part, const Graph& replacement) {
  if (&graph == &part) return copyOf(replacement);
  return copyOf(graph, [&](Value, Op& op, Attributes&) {
    op = withBodies(std::move(op),
                    [&](const Graph& body) { return replaced(body, part, replacement); });
  });
}

}  // namespace salicon
