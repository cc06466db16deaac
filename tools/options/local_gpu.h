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

/// One of this machine's GPUs, if it has a working driver.
std::optional<LocalGpu> findLocalGpu(int ordinal = 0);

struct LocalDriver {
  /// The newest CUDA that it supports, as 13000 for 13.0.
  int version = 0;
  /// Why it does not start, or nothing.
  std::string failure;
};

/// What `libcuda.so.1` is, if there is one.
std::optional<LocalDriver> findLocalDriver();

}  // namespace salicon
