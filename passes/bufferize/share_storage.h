#pragma once

#include "ir/plan/group.h"

// What sharing storage, building steps and checking them all ask of a group.
namespace salicon {

/// The Result node among a control group's results, or null if nothing reads that one.
Value resultOf(const Group& control, int index);

/// Whether the group reads each element of the source only to compute the results at that position.
bool readsElementwise(const Group& group, Value source);

/// Whether the group only copies its source, leaving the elements in their row-major order.
bool onlyReshapes(const Group& group);

}  // namespace salicon
