#include "frontend/onnx/dimensions.h"

#include <algorithm>
#include <iterator>

namespace salicon::frontend {
namespace {

using Texts = std::vector<std::string>;

Texts dimensionsOf(const onnx::ValueInfoProto& info) {
  Texts names;
  for (const auto& dimension : info.type().tensor_type().shape().dim()) {
    if (dimension.has_dim_param()) names.push_back(dimension.dim_param());
  }
  return names;
}

void addTensorNames(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                    std::set<std::string>& names) {
  for (const onnx::NodeProto& node : nodes) {
    names.insert(node.output().begin(), node.output().end());
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      for (const auto& input : attribute.g().input()) names.insert(input.name());
      addTensorNames(attribute.g().node(), names);
    }
  }
}

}  // namespace

std::optional<OutlinedShape> declaredShape(const onnx::ValueInfoProto& info) {
  if (!info.type().tensor_type().has_shape()) return std::nullopt;
  OutlinedShape shape;
  for (const auto& dimension : info.type().tensor_type().shape().dim()) {
    OutlinedExtent& extent = shape.emplace_back();
    if (dimension.has_dim_value()) extent.size = dimension.dim_value();
    extent.name = dimension.dim_param();
  }
  return shape;
}

std::map<std::string, Texts> computedDimensions(const onnx::GraphProto& graph) {
  Texts given;
  for (const auto& input : graph.input())
    std::ranges::copy(dimensionsOf(input), back_inserter(given));
  std::map<std::string, Texts> computed;
  for (const auto* infos : {&graph.value_info(), &graph.output()}) {
    for (const onnx::ValueInfoProto& info : *infos) {
      for (const std::string& name : dimensionsOf(info)) {
        if (std::ranges::count(given, name) == 0) computed[info.name()].push_back(name);
      }
    }
  }
  return computed;
}

std::map<std::string, int64_t> headSizesOfCaches(const onnx::GraphProto& graph) {
  std::map<std::string, int64_t> widths;
  for (const onnx::ValueInfoProto& info : graph.value_info()) {
    const OutlinedShape shape = declaredShape(info).value_or(OutlinedShape());
    if (!shape.empty() && shape.back().size) widths[info.name()] = *shape.back().size;
  }
  std::map<std::string, int64_t> sizes;
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() != "GroupQueryAttention" || node.input_size() < 5) continue;
    std::map<std::string, int64_t> integers;
    for (const onnx::AttributeProto& each : node.attribute()) integers[each.name()] = each.i();
    const auto count = [&](const char* name) {
      return std::clamp<int64_t>(integers[name], 1, INT32_MAX);
    };
    const int64_t heads =
        count("num_heads") + (node.input(1).empty() ? 2 * count("kv_num_heads") : 0);
    const int64_t inAnElement = integers["kv_cache_bit_width"] == 4 ? 2 : 1;
    if (!widths.contains(node.input(0))) continue;
    sizes[node.input(3)] = sizes[node.input(4)] = widths[node.input(0)] / heads / inAnElement;
  }
  return sizes;
}

std::set<std::string> boundableNames(const onnx::ModelProto& model) {
  std::set<std::string> names;
  for (const auto& input : model.graph().input()) {
    names.insert(input.name());
    for (const std::string& dimension : dimensionsOf(input)) names.insert(dimension);
  }
  addTensorNames(model.graph().node(), names);
  for (const onnx::FunctionProto& function : model.functions())
    addTensorNames(function.node(), names);
  for (const auto& [tensor, dimensions] : computedDimensions(model.graph())) {
    names.insert(dimensions.begin(), dimensions.end());
  }
  return names;
}

}  // namespace salicon::frontend
