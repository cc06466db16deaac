#pragma once

#include <string>
#include <vector>

#include "backend/code.h"
#include "backend/link/c_arrays.h"

namespace salicon {

/// A SaliconEntry, and what the rest of the tables must know about it.
struct EntryTable {
  std::string initialiser;
  /// The symbols of the kernels that it launches, which it refers to by position.
  std::vector<std::string> kernels;
  size_t programLength = 0;
  size_t heldCount = 0;
  size_t maxArguments = 0;
  size_t maxDimensions = 0;
};

EntryTable generateEntry(const Plan& plan, const Code& code, CArrays& arrays);

}  // namespace salicon
