#pragma once

#include "backend/common/lowering.h"

// SearchSorted and TreeLookup, in which each load gives the address of the next.
namespace salicon {

struct LookupMapping {
  int threads = 1;
  /// The lookups that a thread advances together, so that their loads overlap. A power of two.
  int ways = 1;
  /// How many times it does that.
  int64_t share = 1;
};

bool isLookup(const Group& group);
void lowerLookup(Lowering& lowering, const LookupMapping& mapping);

}  // namespace salicon
