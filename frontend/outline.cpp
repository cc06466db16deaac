#include "frontend/outline.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "frontend/importer/functions.h"
#include "frontend/onnx/dimensions.h"
#include "frontend/onnx/each_tensor.h"
#include "frontend/onnx/model_file.h"
#include "frontend/onnx/tensors.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

std::string onnxNameOf(int code) {
  std::string name = onnx::TensorProto::DataType_Name(code);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

std::string describeType(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return "sequence";
  if (type.has_optional_type()) return "optional";
  if (type.has_map_type()) return "map";
  const int code = type.tensor_type().elem_type();
  if (const std::optional<DType> dtype = dtypeFromCode(code)) return std::string(toString(*dtype));
  return onnxNameOf(code);
}

OutlinedTensor outlineTensor(const onnx::ValueInfoProto& info) {
  OutlinedTensor tensor{info.name(), describeType(info.type()), frontend::declaredShape(info)};
  tensor.onnxType = info.type().has_tensor_type()
                        ? "tensor(" + onnxNameOf(info.type().tensor_type().elem_type()) + ")"
                        : tensor.type;
  return tensor;
}

double bytesOf(const onnx::TensorProto& tensor) {
  const std::optional<DType> dtype = dtypeFromCode(tensor.data_type());
  double bytes = dtype ? bitsOf(*dtype) / 8.0 : 0;
  for (const int64_t extent : tensor.dims()) bytes *= std::max<double>(extent, 0);
  return bytes;
}

void countOperators(const onnx::GraphProto& graph, ModelOutline& outline) {
  for (const onnx::NodeProto& node : graph.node()) {
    ++outline.operators[node.op_type()];
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) countOperators(attribute.g(), outline);
    }
  }
}

}  // namespace

ModelOutline outlineModel(const std::filesystem::path& path) {
  onnx::ModelProto model = frontend::readModel(path);
  const onnx::GraphProto& graph = model.graph();
  ModelOutline outline{model.producer_name(),
                       frontend::opsetsOf(model.opset_import(), {{"", 1}}).at("")};
  if (!model.producer_version().empty()) outline.producer += " " + model.producer_version();
  std::set<std::string_view> initializers;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    initializers.insert(tensor.name());
    outline.initializers[tensor.name()] = tensor.data_type();
  }
  for (const auto& sparse : graph.sparse_initializer()) initializers.insert(sparse.values().name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!initializers.contains(input.name())) outline.inputs.push_back(outlineTensor(input));
  }
  for (const auto& output : graph.output()) outline.outputs.push_back(outlineTensor(output));
  for (const auto& entry : model.metadata_props()) outline.metadata[entry.key()] = entry.value();
  outline.boundable = frontend::boundableNames(model);
  for (const auto& [cache, size] : frontend::headSizesOfCaches(graph)) {
    const auto input = std::ranges::find(outline.inputs, cache, &OutlinedTensor::name);
    const OutlinedShape shape =
        input == outline.inputs.end() ? OutlinedShape() : input->shape.value_or(OutlinedShape());
    if (!shape.empty() && !shape.back().name.empty())
      outline.provenDimensions[shape.back().name] = size;
  }
  countOperators(graph, outline);
  double bytes = 0;  // A damaged file may put them past any integer.
  frontend::forEachTensor(model, [&](const onnx::TensorProto& tensor) {
    bytes += bytesOf(tensor);
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") outline.dataFiles.insert(entry.value());
    }
  });
  outline.weightsBytes = static_cast<int64_t>(std::min(0x1p62, bytes));
  return outline;
}

std::optional<std::filesystem::path> findDataFile(const std::filesystem::path& model,
                                                  const std::string& name) {
  try {
    return frontend::TensorReader(model).resolve(name);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace salicon
