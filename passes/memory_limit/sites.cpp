#include "passes/memory_limit/sites.h"

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

constexpr const char* kNumbered = "#";

}  // namespace

Sites::Sites(const Graph& graph) : numbered_(number(graph)) {}

Graph Sites::number(const Graph& graph) {
  return copyOf(graph, [&](Value node, Op& op, Origin& origin) {
    origin.op = kNumbered;
    origin.name = std::to_string(sites_.size());
    sites_.push_back({&graph, node});
    op = withBodies(std::move(op), [&](const Graph& body) {
      owners_[&body] = {&graph, node};
      return number(body);
    });
  });
}

Site Sites::of(Value planned) const {
  return planned->origin.op == kNumbered ? sites_[std::stoul(planned->origin.name)] : Site();
}

Value Sites::enclosing(Site site, const Graph* graph) const {
  while (site.graph != graph && owners_.contains(site.graph)) site = owners_.at(site.graph);
  return site.graph == graph ? site.node : nullptr;
}

Graph replaced(const Graph& graph, const Graph& part, const Graph& replacement) {
  if (&graph == &part) return copyOf(replacement);
  return copyOf(graph, [&](Value, Op& op, Origin&) {
    op = withBodies(std::move(op),
                    [&](const Graph& body) { return replaced(body, part, replacement); });
  });
}

}  // namespace salicon
