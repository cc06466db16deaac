#pragma once

#include <string>

#include "ir/kernel/kernel.h"

namespace salicon {

struct NamedKernel {
  std::string symbol;
  kernel::Kernel kernel;
  /// A line of `kernelComment` for each launch that runs it.
  std::string comment;
};

}  // namespace salicon
