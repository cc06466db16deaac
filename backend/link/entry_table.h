#pragma once

#include <string>
#include <vector>

#include "backend/code.h"
#include "backend/link/c_arrays.h"

namespace salicon {

/// A SaliconEntry, and what the rest of the tables must know about it.
struct EntryTable {
  std::string initialiser;
  /// The first call of each kernel that it launches. It refers to them by position.
  std::vector<KernelCall> kernels;
  size_t programLength = 0;
  size_t heldCount = 0;
  size_t offerCount = 0;
  size_t maxArguments = 0;
  size_t maxDimensions = 0;
};

EntryTable generateEntry(const Plan& plan, const Code& code, CArrays& arrays);

}  // namespace salicon
