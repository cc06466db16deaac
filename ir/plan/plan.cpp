#include "ir/plan/plan.h"

#include <algorithm>
#include <array>

namespace salicon {

std::string_view nameOf(Region region) {
  constexpr std::array kNames{"input", "output", "weights", "arena", "state", "variables"};
  return kNames.at(static_cast<size_t>(region));
}

const ExternalTensor* ExternalCall::find(std::string_view role) const {
  const auto found = std::ranges::find(tensors, role, &ExternalTensor::role);
  return found == tensors.end() ? nullptr : &*found;
}

std::vector<Port> portsOf(const Graph& graph) {
  std::vector<Port> ports;
  for (Value input : graph.givenInputs()) {
    const Input& given = *input->as<Input>();
    Shape& shape = ports.emplace_back(Port{given.name, input->type, true}).type.shape;
    if (given.longestInChunks) {
      shape.back() = Expr::symbol(shape.back().name(), {1, *given.longestInChunks});
    }
  }
  for (const Output& output : graph.outputs()) {
    if (!output.replaces) ports.push_back({output.name, output.value->type});
  }
  return ports;
}

VaryingShape EntryPlan::shapeOf(const Port& port) const {
  if (rankVaries(port)) return varyingShapes.at(port.name);
  return {std::ssize(port.type.shape), port.type.shape};
}

Expr Plan::offsetOf(const Placement& placement, const Coordinates& position) const {
  Coordinates at = placement.origin;
  std::transform(position.rbegin(), position.rend(), at.rbegin(), at.rbegin(), std::plus{});
  const Axes& order = buffers[placement.buffer].order;
  return flatten(pick(at, order), pick(placement.frame, order));
}

}  // namespace salicon
