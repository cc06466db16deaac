#include "tools/saliconc/verify/test_folder.h"

#include <algorithm>

#include "ir/support/error.h"
#include "tools/tensor_files/tensor_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

DataSet readDataSet(const fs::path& folder, const ModelOutline& model) {
  const auto fileOf = [&](const char* side, size_t index, const OutlinedTensor& tensor) {
    fs::path file = folder / fmt::format("{}_{}.pb", side, index);
    if (!fs::exists(file))
      refuse(ErrorCode::InvalidFile, "{} '{}' needs {}", side, tensor.name, file.string());
    return file;
  };
  DataSet set{folder.filename()};
  for (const OutlinedTensor& declared : model.inputs) {
    DataSet::Input input{declared, fileOf("input", set.inputs.size(), declared)};
    const Tensor tensor = readTensorFile(input.file);
    for (const int64_t extent : tensor.extents()) input.shape.push_back({extent, extent});
    set.inputs.push_back(std::move(input));
  }
  for (const OutlinedTensor& declared : model.outputs) {
    set.outputs.push_back(readTensorFile(fileOf("output", set.outputs.size(), declared)));
  }
  return set;
}

}  // namespace

TestFolder readTestFolder(const fs::path& folder) {
  std::vector<fs::path> models;
  std::vector<fs::path> sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".onnx") models.push_back(path);
    if (path.filename().string().starts_with("test_data_set_")) sets.push_back(path);
  }
  if (models.size() != 1 || sets.empty()) {
    refuse(ErrorCode::InvalidFile,
           "{} is a folder with {} .onnx files and {} named test_data_set_N\n"
           "  a test folder has one model, and at least one set of data",
           folder.string(), models.size(), sets.size());
  }
  std::ranges::sort(sets);
  TestFolder found{models.front()};
  const ModelOutline outline = outlineModel(found.model);
  for (const fs::path& set : sets) found.sets.push_back(readDataSet(set, outline));
  return found;
}

}  // namespace salicon
