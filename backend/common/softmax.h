#pragma once

#include <functional>

#include "ir/kernel/builder.h"

namespace salicon {

/// Adds up a function of a row's elements, each less the row's maximum. Every lane gets the sum.
using ShiftedRowSum =
    std::function<kernel::Vector(const std::function<kernel::Vector(kernel::Vector shifted)>&)>;

/// log(sum(exp(shifted))). The maximum's term is 1, beside which a sum loses the small terms, and
/// they are all there is to a confident class's log-probability. So they are summed apart.
kernel::Vector logSumExp(kernel::Builder& b, int lanes, const ShiftedRowSum& sum);

}  // namespace salicon
