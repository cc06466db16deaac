#pragma once

#include "frontend/node/onnx_node.h"

namespace salicon::frontend {

/// One step of an LSTM that has the node's attributes, in one of its directions. It takes each
/// gate's sum, the hidden and the cell state and any peepholes, and gives the next two states.
Builder::Values advanceLSTM(const OnnxNode& node, Builder& b, int direction, Builder::Values sums,
                            Builder::Values states, Builder::Values peepholes);

}  // namespace salicon::frontend
