#pragma once

#include <string>
#include <vector>

#include "backend/common/named_kernel.h"

// `wgmma` lists each of its accumulators, so every shape of it needs a helper of its own.
namespace salicon::cuda {

/// The helper for a WarpgroupMultiply: `wgmma_n128_f16(&accumulators, lhs, rhs, accumulates)`.
std::string wgmmaName(const kernel::Statement& statement);

/// The definitions of those that the kernels call.
std::string wgmmaHelpers(const std::vector<NamedKernel>& kernels);

}  // namespace salicon::cuda
