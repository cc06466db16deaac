#pragma once

#include <string>
#include <vector>

#include "backend/package/c_arrays.h"
#include "backend/package/weights_layout.h"

namespace salicon {

/// The SaliconEntry of each entry, and what the rest of the tables must know about them.
struct EntryTables {
  Rows initialisers;
  Rows changesVariables;
  /// The first call of each kernel that they launch. They refer to them by position.
  std::vector<KernelCall> kernels;
  Rows tensorMaps;
  bool hasDecisions = false;
  size_t externalCallCount = 0;
  size_t maxPorts = 0;
  size_t maxProgramLength = 0;
  size_t maxHeld = 0;
  size_t maxArguments = 0;
  size_t maxDimensions = 0;
  size_t maxTensorMaps = 0;
};

EntryTables generateEntries(const TargetPlan& planned, const WeightsLayout::Ranges& weights,
                            CArrays& arrays);

}  // namespace salicon
