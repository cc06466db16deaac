#include "tools/driver/for_tools.h"

#include <nlohmann/json.hpp>

#include "frontend/outline.h"
#include "ir/error.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;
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

/// A model names its own data files, so nothing in a name may end the word or start a command.
std::string makeWord(const fs::path& path) {
  std::string word;
  for (const char letter : fs::absolute(path).string()) {
    if (static_cast<unsigned char>(letter) < ' ' ||
        std::string_view(";|\\=").find(letter) != std::string_view::npos) {
      refuse("--depfile cannot name {}, for a character that Make has no way to quote",
             path.string());
    }
    if (letter == ' ' || letter == '#' || letter == ':') word += '\\';
    word += letter == '$' ? "$$" : std::string(1, letter);
  }
  return word;
}

}  // namespace

std::string outlineAsJson(const fs::path& model) {
  const ModelOutline outline = outlineModel(model);
  const Json json = {{"producer", outline.producer},
                     {"opset", outline.opset},
                     {"inputs", toJson(outline.inputs)},
                     {"outputs", toJson(outline.outputs)},
                     {"metadata", outline.metadata}};
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

std::vector<fs::path> filesOfModel(const fs::path& model) {
  std::vector<fs::path> files = {model};
  for (const std::string& name : outlineModel(model).dataFiles) {
    const fs::path beside = model.parent_path() / name;
    files.push_back(fs::exists(beside) ? beside : fs::canonical(model).parent_path() / name);
  }
  return files;
}

std::string dependencyRule(const fs::path& target, const std::vector<fs::path>& sources) {
  std::string rule = makeWord(target) + ":";
  for (const fs::path& source : sources) rule += " \\\n  " + makeWord(source);
  return rule + '\n';
}

}  // namespace salicon
