// What a library's plan allows its kernels to touch. The library does nothing to tell: its tables
// are found from the address of the fatbin that it loads.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tools/gpusim/state/buffers.h"
#include "tools/gpusim/state/device_memory.h"

namespace salicon::gpusim {

/// Where steps share a kernel, the most that any of them allows.
struct PlannedArgument {
  uint64_t bytes;
  SaliconUse use;
};

using PlannedArguments = std::vector<PlannedArgument>;

/// By the kernel's name. Empty unless `image` is the fatbin of a library that saliconc made.
std::map<std::string, PlannedArguments> findPlan(const void* image);

/// The buffers of a launch with these parameters. With no plan, every word that points into an
/// allocation is one.
Buffers buffersOf(const PlannedArguments& plan, std::span<const std::byte> parameters,
                  const DeviceMemory& memory);

/// Marks as unwritten the buffers that a launch creates, so that it does not pass for a value what
/// an earlier buffer left in the arena.
void forgetOldContents(const Buffers& buffers, const DeviceMemory& memory);

}  // namespace salicon::gpusim
