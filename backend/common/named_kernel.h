#pragma once

#include <string>

#include "ir/kernel/kernel.h"

namespace salicon {

struct NamedKernel {
  std::string symbol;
  kernel::Kernel kernel;
};

}  // namespace salicon
