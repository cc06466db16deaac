#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <string>

namespace salicon::frontend {

/// Reads the binary form or a text form, whatever the file's name. If it is none of them, says what
/// it seems to be. An open extent of an input or an output has no value, however it was written.
onnx::ModelProto readModel(const std::filesystem::path& path);

onnx::ModelProto parseModel(const std::string& text);

}  // namespace salicon::frontend
