#include "frontend/onnx/digest.h"

#include "frontend/onnx/each_tensor.h"
#include "frontend/onnx/tensors.h"
#include "ir/support/digest.h"

namespace salicon::frontend {

uint64_t digestOfTensors(onnx::ModelProto& model, const std::filesystem::path& path) {
  TensorReader reader(path);
  uint64_t digest = 0;
  forEachTensor(model, [&](onnx::TensorProto& proto) {
    using onnx::TensorProto;
    const int type = proto.data_type();
    if (type == TensorProto::STRING || type == TensorProto::COMPLEX64 ||
        type == TensorProto::COMPLEX128)
      return;
    const uint64_t ofName = digestOf(proto.name());
    digest += (ofName | 1) * digestOf(reader.take(proto).view());
  });
  for (const onnx::NodeProto& node : model.graph().node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_t() || attribute.has_g()) continue;
      const std::string where = node.output().empty() ? "" : node.output(0);
      digest += digestOf(where + attribute.SerializeAsString());
    }
  }
  return digest;
}

}  // namespace salicon::frontend
