#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>
#include <string_view>

#include "ir/types/limits.h"

namespace salicon::frontend {

/// How deep any parser may recurse. A subgraph is three messages, and the rest is room for a model
/// that passes the limit on nesting to be refused by name.
inline int deepestMessage() { return 8 * limits().nesting; }

/// Reads ONNX's own syntax, protobuf's text format or JSON, in UTF-8 or in UTF-16 with a byte order
/// mark. Nothing if the file begins as none of them does. Throws Error if it is a faulty one.
std::optional<onnx::ModelProto> parseTextForm(std::string_view contents);

onnx::ModelProto parseOnnxSyntax(const std::string& text);

}  // namespace salicon::frontend
