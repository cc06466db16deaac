#pragma once

#include <string>

#include "ir/plan.h"

// What a launch does, for profiles.
namespace salicon {

/// "Conv 'stem', Relu 'act'", with the count of any beyond the first few.
std::string describeNodes(const Group& group);

/// Two for each term of a product, and otherwise one for each operation on each element.
Expr flopsOf(const Group& group);

/// The sizes of the tensors that it reads and writes, whole.
Expr bytesTouchedBy(const Plan& plan, const Launch& launch);

}  // namespace salicon
