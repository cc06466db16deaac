#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace salicon {

using NamedTensors = std::map<std::string, Tensor>;

/// The outputs of each run, from the onnxruntime that `python3` imports, on the CPU and with its
/// graph optimizations off. Throws Error, in one line, if there is none or it cannot run the model.
std::vector<std::vector<Tensor>> runOnOnnxruntime(const std::filesystem::path& model,
                                                  const std::vector<NamedTensors>& runs,
                                                  const std::vector<std::string>& outputs);

}  // namespace salicon
