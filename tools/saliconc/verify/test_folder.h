#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "frontend/outline.h"
#include "ir/types/tensor.h"

// ONNX's test layout: a model beside folders test_data_set_N, each of which holds input_N.pb and
// output_N.pb in the model's order.
namespace salicon {

struct DataSet {
  struct Input {
    OutlinedTensor declared;
    std::filesystem::path file;
    std::vector<Interval> shape;
  };
  std::string name;
  std::vector<Input> inputs;
  std::vector<Tensor> outputs;
};

struct TestFolder {
  std::filesystem::path model;
  std::vector<DataSet> sets;
};

/// Throws Error if a file is missing, or cannot be read.
TestFolder readTestFolder(const std::filesystem::path& folder);

}  // namespace salicon
