#pragma once

#include <onnx/onnx_pb.h>

#include <vector>

namespace salicon::frontend {

/// The nodes' positions, each after those of the nodes that it or its subgraphs read. Nodes that
/// are in order stay so. Refuses a cycle, and a name that two nodes define.
std::vector<int> executionOrder(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

}  // namespace salicon::frontend
