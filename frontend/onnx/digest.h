#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>

namespace salicon::frontend {

/// Saved slots hold it, so it must stay the same from release to release. It empties the tensors.
uint64_t digestOfTensors(onnx::ModelProto& model, const std::filesystem::path& path);

}  // namespace salicon::frontend
