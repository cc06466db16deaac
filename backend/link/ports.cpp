#include "backend/link/ports.h"

#include <fmt/core.h>

#include <algorithm>

namespace salicon {

std::vector<Port> portsOf(const Graph& graph) {
  std::vector<Port> ports;
  ports.reserve(graph.inputs().size() + graph.outputs().size());
  for (Value input : graph.inputs()) ports.push_back({input->as<Input>()->name, input->type, true});
  for (const Output& output : graph.outputs()) ports.push_back({output.name, output.value->type});
  return ports;
}

int64_t portBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Port& port : portsOf(graph)) bytes += maxBytes(port.type);
  return bytes;
}

std::string describeType(const Port& port) {
  std::string text = toString(port.type);
  if (!port.isInput) return text;
  const Shape& shape = port.type.shape;
  for (auto extent = shape.begin(); extent != shape.end(); ++extent) {
    if (extent->isConstant() || std::find(shape.begin(), extent, *extent) != extent) continue;
    text += fmt::format(", {}={}..{}", extent->name(), extent->bounds().min, extent->bounds().max);
  }
  return text;
}

}  // namespace salicon
