#include "frontend/onnx/each_tensor.h"

namespace salicon::frontend {
namespace {

using Visit = std::function<void(onnx::TensorProto&)>;

void visitGraph(onnx::GraphProto& graph, const Visit& visit);

void visitNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, const Visit& visit) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t());
      if (attribute.has_g()) visitGraph(*attribute.mutable_g(), visit);
    }
  }
}

void visitGraph(onnx::GraphProto& graph, const Visit& visit) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) visit(tensor);
  visitNodes(*graph.mutable_node(), visit);
}

}  // namespace

void forEachTensor(onnx::ModelProto& model, const Visit& visit) {
  visitGraph(*model.mutable_graph(), visit);
  for (auto& function : *model.mutable_functions()) visitNodes(*function.mutable_node(), visit);
}

}  // namespace salicon::frontend
