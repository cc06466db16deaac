#pragma once

#include <span>

#include "ir/graph/weight_guards.h"

namespace salicon {

bool passes(const WeightTest& test, std::span<const Tensor> values);

/// Whether foldable values pass the test, for a caller that relies on it if they do. Any weights
/// that replace theirs must then pass it too.
bool relyOn(const WeightTest& test, const std::vector<Value>& values);

}  // namespace salicon
