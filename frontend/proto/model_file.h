#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <string>

namespace salicon::frontend {

/// Reads the binary form or the text form. If the file is neither, says what it seems to be.
onnx::ModelProto readModel(const std::filesystem::path& path);

onnx::ModelProto parseModel(const std::string& text);

}  // namespace salicon::frontend
