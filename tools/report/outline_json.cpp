#include "tools/report/outline_json.h"

#include <nlohmann/json.hpp>

#include "frontend/outline.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

Json toJson(const std::vector<OutlinedTensor>& tensors) {
  Json list = Json::array();
  for (const OutlinedTensor& tensor : tensors) {
    Json shape = tensor.shape ? Json::array() : Json();
    for (const auto& [size, name] : tensor.shape.value_or(OutlinedShape())) {
      shape.push_back(size ? Json(*size) : name.empty() ? Json() : Json(name));
    }
    list.push_back({{"name", tensor.name}, {"type", tensor.onnxType}, {"shape", shape}});
  }
  return list;
}

}  // namespace

std::string outlineAsJson(const std::filesystem::path& model) {
  const ModelOutline outline = outlineModel(model);
  Json dataFiles = Json::object();
  for (const std::string& name : outline.dataFiles) {
    const std::optional<std::filesystem::path> path = findDataFile(model, name);
    dataFiles[name] = path ? Json(path->string()) : Json();
  }
  const Json json = {{"producer", outline.producer},         {"opset", outline.opset},
                     {"inputs", toJson(outline.inputs)},     {"outputs", toJson(outline.outputs)},
                     {"initializers", outline.initializers}, {"data_files", dataFiles},
                     {"metadata", outline.metadata}};
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace salicon
