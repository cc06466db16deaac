#pragma once

#include <optional>
#include <vector>

#include "tools/gpusim/error.h"
#include "tools/gpusim/state/counters.h"
#include "tools/gpusim/state/launch.h"

namespace salicon::gpusim {

struct Outcome {
  Counters counters;
  BlockProfiles blocks;  ///< Empty unless the launch is profiled.
  /// The first mistake that a GPU would have let pass, in the lowest block that made one.
  std::optional<Error> hazard;
  std::vector<Touch> touched;
};

/// Runs each block to its end. If any fault, throws the fault of the first of them.
Outcome runGrid(const Launch& launch);

}  // namespace salicon::gpusim
