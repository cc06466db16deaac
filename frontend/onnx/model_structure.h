#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/types/tensor.h"

namespace salicon {

/// A model without its weights. Exporters make up names, so no name counts but those of its inputs
/// and outputs, and a weight is known by the places that read it.
struct ModelStructure {
  struct Part {
    /// "Conv, which makes 'y'"
    std::string description;
    uint64_t digest = 0;
  };

  /// The nodes in order, and then the interface.
  std::vector<Part> parts;
  /// The initializer at each place that reads one.
  std::vector<std::string> reads;
};

}  // namespace salicon
