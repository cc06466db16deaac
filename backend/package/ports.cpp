#include "backend/package/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ir/graph/coded_types.h"

namespace salicon {

int64_t portBytes(const EntryPlan& entry, const Port& port) {
  const DType dtype = port.type.dtype;
  return packedBytes({dtype, {entry.bounds.bytesOf(port.type) / bytesOf(dtype)}}).value();
}

int64_t portBytes(const EntryPlan& entry) {
  int64_t bytes = 0;
  for (const Port& port : entry.ports) bytes += portBytes(entry, port);
  return bytes;
}

int64_t stagingBytesOf(const Plan& plan, const Target& target) {
  if (!std::holds_alternative<CudaTarget>(target)) return 0;
  std::vector<int64_t> most;
  for (const EntryPlan& entry : plan.entries) {
    most.resize(std::max(most.size(), entry.ports.size()));
    for (size_t i = 0; i < entry.ports.size(); ++i) {
      most[i] = std::max(most[i], portBytes(entry, entry.ports[i]));
    }
  }
  return std::reduce(most.begin(), most.end());
}

int64_t totalBytes(const Plan& plan, const Target& target) {
  return plan.weightsBytes + plan.variablesBytes + plan.arenaBytes + plan.stateBytes +
         stagingBytesOf(plan, target);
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

bool dependsOnData(const Graph& graph, Expr expr) { return graph.binderOf(expr) != nullptr; }

bool dependsOnData(const Graph& graph, const Shape& shape) {
  return std::ranges::any_of(shape, [&](Expr extent) { return dependsOnData(graph, extent); });
}

bool dependsOnData(const Graph& graph, const VaryingShape& shape) {
  return dependsOnData(graph, shape.rank) || dependsOnData(graph, shape.extents);
}

std::vector<StateExtent> stateExtentsOf(const Graph& graph) {
  std::vector<StateExtent> extents;
  for (int index = 0; Value input : graph.inputs()) {
    const Output* output = graph.replacementOf(index++);
    for (int axis = 0; output && axis < input->rank(); ++axis) {
      const StateExtent extent = {input->as<Input>()->name, input->shape()[axis],
                                  output->value->shape()[axis]};
      const auto isSame = [&](const StateExtent& other) {
        return other.now == extent.now && other.next == extent.next;
      };
      if (std::ranges::none_of(extents, isSame)) extents.push_back(extent);
    }
  }
  return extents;
}

}  // namespace salicon
