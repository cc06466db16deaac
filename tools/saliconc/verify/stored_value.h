#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/plan/plan.h"
#include "runtime/salicon.h"

namespace salicon {

/// Where a value's elements are in its buffer, for one run of one launch. All count elements.
struct StoredValue {
  DType dtype = DType::F32;
  int64_t start = 0;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

/// Unset if `valueOf` does not know a symbol that the placement depends on.
std::optional<StoredValue> locate(const Plan& plan, const Placement& placement,
                                  const std::vector<int64_t>& extents,
                                  const std::function<std::optional<int64_t>(Expr)>& valueOf);

/// Reads the value from an argument of the launch that an observer is being told of. It reads no
/// byte between the elements, since those may never have been written.
Tensor readStored(const StoredValue& value, const salicon_launch& launch, size_t argument);

}  // namespace salicon
