#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string_view>
#include <vector>

namespace salicon::frontend {

/// The node's inputs, and what its subgraphs read from outside themselves.
std::set<std::string_view> namesRead(const onnx::NodeProto& node);

/// The nodes' positions, each after those of the nodes that it or its subgraphs read. Nodes that
/// are in order stay so. Refuses a cycle, and a name that two nodes define.
std::vector<int> executionOrder(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

}  // namespace salicon::frontend
