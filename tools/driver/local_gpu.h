#pragma once

#include <optional>
#include <string>

namespace salicon {

struct LocalGpu {
  std::string name;
  /// 80 for sm_80.
  int capability = 0;
  int multiprocessors = 0;
};

/// This machine's first GPU, if it has a working driver.
std::optional<LocalGpu> findLocalGpu();

}  // namespace salicon
