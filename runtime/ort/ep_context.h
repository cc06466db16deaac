#pragma once

#include "runtime/ort/part.h"

// An EPContext node holds a whole library, whose inputs and outputs are the node's in order.
namespace salicon::ort {

bool isOurContext(Ort::ConstNode node);

Ort::Node makeContext(Ort::ConstNode fused, const std::filesystem::path& library);

/// `fused` stands for the EPContext node alone.
std::unique_ptr<Part> loadContext(Ort::ConstNode node, Ort::ConstNode fused,
                                  const Settings& settings);

}  // namespace salicon::ort
