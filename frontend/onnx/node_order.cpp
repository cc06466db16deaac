#include "frontend/onnx/node_order.h"

#include <set>
#include <string_view>
#include <unordered_map>

#include "ir/support/error.h"

namespace salicon::frontend {

using Names = std::set<std::string_view>;

Names namesRead(const onnx::NodeProto& node) {
  Names names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    Names captured;
    for (const auto& output : graph.output()) captured.insert(output.name());
    for (const auto& inner : graph.node()) captured.merge(namesRead(inner));
    for (const auto& input : graph.input()) captured.erase(input.name());
    for (const auto& tensor : graph.initializer()) captured.erase(tensor.name());
    for (const auto& inner : graph.node()) {
      for (const std::string& output : inner.output()) captured.erase(output);
    }
    names.merge(captured);
  }
  return names;
}

std::vector<int> executionOrder(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].output()) {
      if (!output.empty() && !producers.emplace(output, index).second) {
        refuse("two nodes define '{}'", output);
      }
    }
  }

  enum class State : uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(nodes.size(), State::Unseen);
  std::vector<int> pending;
  for (int index = nodes.size(); index-- > 0;) pending.push_back(index);
  std::vector<int> order;
  while (!pending.empty()) {
    const int index = pending.back();
    if (states[index] != State::Unseen) {
      if (states[index] == State::Waiting) order.push_back(index);
      states[index] = State::Placed;
      pending.pop_back();
      continue;
    }
    states[index] = State::Waiting;
    for (std::string_view name : namesRead(nodes[index])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::Waiting) refuse("'{}' depends on itself", name);
      if (states[producer->second] == State::Unseen) pending.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace salicon::frontend
