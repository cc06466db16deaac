#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

namespace salicon::frontend {

/// These tensors, and all that they are computed from.
std::set<std::string, std::less<>> namesNeeded(const onnx::GraphProto& graph,
                                               const std::vector<std::string>& outputs);

/// Makes these tensors the graph's outputs, and removes the nodes and the inputs that they do not
/// need. What is removed may use any operator.
void cutTo(onnx::GraphProto& graph, const std::vector<std::string>& outputs);

}  // namespace salicon::frontend
