#pragma once

#include <functional>
#include <vector>

#include "ir/kernel/vector.h"

// Moves of lanes among vectors in registers.
namespace salicon::cpu {

using Vectors = std::vector<kernel::Vector>;

/// Lane `i` of vector `j` becomes lane `j` of vector `i`. There are as many vectors as lanes.
Vectors transposeSquare(Vectors vectors);

/// The same for any number of vectors, with the result's rows packed into as many again.
Vectors interleave(const Vectors& vectors);

/// Lane `i` is the sum of the lanes of vector `i`. There are as many vectors as lanes.
kernel::Vector sumOfEach(Vectors vectors);

}  // namespace salicon::cpu
