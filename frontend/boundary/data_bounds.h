#pragma once

#include <map>
#include <string>

#include "ir/support/diagnostic.h"
#include "ir/types/tensor.h"

namespace salicon {

constexpr Interval kFirstDataBound{0, 1024};

/// If the diagnostic asks for bounds on sizes that are computed from data, adds a first guess at
/// each, and returns whether any is new.
bool guessDataBounds(const Diagnostic& diagnostic, std::map<std::string, Interval>& bounds);

}  // namespace salicon
