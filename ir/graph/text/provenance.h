#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace salicon {

/// A text of how a value follows from replaceable parameters, or nothing if it does not. Two values
/// that are equal now, and that have the same one, are equal whatever replaces those.
std::string provenanceOf(Value value);

}  // namespace salicon
