// What a stream carries.
#pragma once

#include <cuda.h>

#include <functional>
#include <vector>

#include "tools/gpusim/driver/streams.h"

namespace salicon::gpusim {

struct Driver;

/// Does a launch, a copy or a fill, whose arguments were checked when it was made.
using Work = std::function<void(Driver&, CUstream)>;

/// A launch with the values that its arguments have now.
Work prepareLaunch(const Driver& driver, const CUDA_KERNEL_NODE_PARAMS& launch);

/// Bytes on their way to pageable host memory. They land when the host has waited for `after`.
struct Arrival {
  Progress after;
  std::byte* to;
  std::vector<std::byte> bytes;
};

}  // namespace salicon::gpusim
