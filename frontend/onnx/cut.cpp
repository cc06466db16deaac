#include "frontend/onnx/cut.h"

#include <algorithm>
#include <ranges>

#include "frontend/onnx/node_order.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

void keepIf(auto& field, const auto& isKept) {
  const auto end = std::stable_partition(field.pointer_begin(), field.pointer_end(),
                                         [&](const auto* item) { return isKept(*item); });
  const auto kept = static_cast<int>(end - field.pointer_begin());
  field.DeleteSubrange(kept, field.size() - kept);
}

void requireDefined(const onnx::GraphProto& graph, const std::string& name) {
  const auto isNamed = [&](const auto& item) { return item.name() == name; };
  if (std::ranges::any_of(graph.input(), isNamed) ||
      std::ranges::any_of(graph.initializer(), isNamed)) {
    return;
  }
  std::string hint;
  std::vector<std::string> tensors;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!name.empty() && std::ranges::count(node.output(), name) > 0) return;
    tensors.insert(tensors.end(), node.output().begin(), node.output().end());
    if (isNamed(node) && node.output_size() > 0) {
      hint = fmt::format("\n  that is a node, and its first output is '{}'", node.output(0));
    }
  }
  if (!hint.empty()) tensors.clear();
  throw Error(ErrorCode::OptionMismatch,
              "--output names '{}', which is not a tensor of the model{}", name, hint)
      .withNearestName(name, tensors);
}

using NameSet = std::set<std::string, std::less<>>;

bool definesAny(const onnx::NodeProto& node, const NameSet& names) {
  return std::ranges::any_of(node.output(), [&](const std::string& name) {
    return !name.empty() && names.contains(name);
  });
}

}  // namespace

NameSet namesNeeded(const onnx::GraphProto& graph, const std::vector<std::string>& outputs) {
  NameSet needed(outputs.begin(), outputs.end());
  const std::vector<int> order = executionOrder(graph.node());
  for (int index : order | std::views::reverse) {
    if (!definesAny(graph.node(index), needed)) continue;
    for (std::string_view name : namesRead(graph.node(index))) needed.emplace(name);
  }
  return needed;
}

void cutTo(onnx::GraphProto& graph, const std::vector<std::string>& outputs) {
  for (const std::string& name : outputs) requireDefined(graph, name);
  const NameSet needed = namesNeeded(graph, outputs);
  const auto isRead = [&](const auto& item) { return needed.contains(item.name()); };
  keepIf(*graph.mutable_node(), [&](const auto& node) { return definesAny(node, needed); });
  keepIf(*graph.mutable_input(), isRead);
  keepIf(*graph.mutable_initializer(), isRead);
  graph.mutable_value_info()->MergeFrom(graph.output());
  graph.clear_output();
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
}

}  // namespace salicon::frontend
