#include "ir/work.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/contraction.h"

namespace salicon {

std::string describeNodes(const Group& group) {
  constexpr size_t kMostNamed = 4;
  const std::vector<Origin> origins = originsOf(group);
  std::string text;
  for (size_t i = 0; i < std::min(origins.size(), kMostNamed); ++i) {
    text += (i > 0 ? ", " : "") + toString(origins[i]);
  }
  return origins.size() > kMostNamed
             ? fmt::format("{} and {} more", text, origins.size() - kMostNamed)
             : text;
}

namespace {

Expr flopsOf(const std::vector<Value>& nodes) {
  Expr flops = 0;
  for (Value node : nodes) {
    if (node->as<Contract>()) flops = flops + 2 * elementCount(Contraction(node).extents);
    if (node->as<Reduce>()) flops = flops + elementCount(node->operands[0]->shape());
    if (node->as<Map>() || node->as<Scan>()) flops = flops + elementCount(node->shape());
    if (const auto* composite = node->as<Composite>())
      flops = flops + flopsOf(composite->body->nodes());
  }
  return flops;
}

}  // namespace

Expr flopsOf(const Group& group) { return flopsOf(group.nodes); }

Expr bytesTouchedBy(const Plan& plan, const Launch& launch) {
  Expr bytes = 0;
  auto place = launch.arguments.begin();
  for (const auto* values : {&launch.group.sources, &launch.group.results}) {
    for (Value value : *values) {
      bytes =
          bytes + elementCount(value->shape()) * bytesOf(plan.buffers[place++->buffer].type.dtype);
    }
  }
  return bytes;
}

}  // namespace salicon
