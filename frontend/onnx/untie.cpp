#include "frontend/onnx/untie.h"

#include <map>
#include <string>

namespace salicon::frontend {

void untieInitializers(onnx::ModelProto& model) {
  if (model.producer_name() != "pytorch") return;
  onnx::GraphProto& graph = *model.mutable_graph();
  std::map<std::string, const onnx::TensorProto*> initializers;
  for (const onnx::TensorProto& tensor : graph.initializer()) initializers[tensor.name()] = &tensor;

  google::protobuf::RepeatedPtrField<onnx::NodeProto> kept;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool copies = node.op_type() == "Identity" && node.input_size() == 1 &&
                        node.output_size() == 1 && initializers.contains(node.input(0));
    // Constant folding makes up a name for each use of a matrix, so those may well be one weight.
    if (copies && (!node.output(0).starts_with("onnx::") ||
                   initializers.at(node.input(0))->dims_size() < 2)) {
      onnx::TensorProto& copy = *graph.add_initializer();
      copy = *initializers.at(node.input(0));
      copy.set_name(node.output(0));
    } else {
      kept.Add(std::move(node));
    }
  }
  graph.mutable_node()->Swap(&kept);
}

}  // namespace salicon::frontend
