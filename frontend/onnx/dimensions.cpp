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
