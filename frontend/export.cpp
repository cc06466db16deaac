#include <cerrno>
#include <cstring>
#include <fstream>

#include "frontend/initializers.h"
#include "frontend/onnx/each_tensor.h"
#include "frontend/onnx/model_file.h"
#include "frontend/onnx/tensors.h"
#include "frontend/onnx/untie.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/coded_types.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

Tensor convertedFor(const onnx::TensorProto& proto, const Tensor& value) {
  const std::optional<DType> dtype = dtypeFromCode(proto.data_type());
  const std::vector<int64_t> extents(proto.dims().begin(), proto.dims().end());
  if (!dtype || !isFloat(*dtype) || !isFloat(value.dtype()) || extents != value.extents()) {
    refuse(ErrorCode::InvalidFile,
           "'{}' is {} in the checkpoint, and has another shape or kind in the model", proto.name(),
           toString(value.type()));
  }
  return convert(value, *dtype);
}

void finish(std::ofstream& stream, const fs::path& path) {
  stream.close();
  if (!stream)
    refuse(ErrorCode::FileAccess, "cannot write {}: {}", path.string(), std::strerror(errno));
}

}  // namespace

int exportModel(const fs::path& source, const std::map<std::string, Tensor>& values,
                const fs::path& destination, const Stage& stage) {
  onnx::ModelProto model = frontend::readModel(source);
  frontend::untieInitializers(model);
  std::map<const onnx::TensorProto*, Tensor> replaced;
  for (const onnx::TensorProto& proto : model.graph().initializer()) {
    const auto found = values.find(proto.name());
    if (found != values.end()) replaced[&proto] = convertedFor(proto, found->second);
  }

  const fs::path dataPath = destination.string() + ".data";
  frontend::TensorReader reader(source);
  std::ofstream data;
  const auto store = [&](onnx::TensorProto& proto) {
    const bool isExternal = proto.data_location() == onnx::TensorProto::EXTERNAL;
    if (!isExternal && !replaced.contains(&proto)) return;
    Tensor tensor = replaced.contains(&proto) ? replaced.at(&proto) : reader.take(proto);
    if (isSubByte(tensor.dtype())) tensor = pack(tensor);
    proto.clear_float_data();
    proto.clear_double_data();
    proto.clear_int32_data();
    if (!isExternal) return proto.set_raw_data(std::string(tensor.view()));

    if (!data.is_open()) data.open(stage(dataPath), std::ios::binary);
    constexpr int64_t kAlignment = 64;
    while (data && data.tellp() % kAlignment != 0) data.put(0);
    proto.clear_external_data();
    for (const auto& [key, text] : {std::pair{"location", dataPath.filename().string()},
                                    {"offset", std::to_string(data.tellp())},
                                    {"length", std::to_string(tensor.bytes())}}) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(text);
    }
    data << tensor.view();
  };
  frontend::forEachTensor(model, store);
  if (data.is_open()) finish(data, dataPath);

  std::ofstream file(stage(destination), std::ios::binary);
  if (!model.SerializeToOstream(&file)) file.setstate(std::ios::failbit);
  finish(file, destination);
  return static_cast<int>(replaced.size());
}

}  // namespace salicon
