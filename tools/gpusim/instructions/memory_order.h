#pragma once

#include "tools/gpusim/builder/operation.h"

namespace salicon::gpusim {

/// The semantics and the scope that an access or a fence names.
struct MemoryOrder {
  Scope scope = Scope::None;
  bool releases = false;
  bool acquires = false;
};

/// An access that names no semantics has the scope `unnamed`. This emits the fence that a release
/// implies, so the access must follow, and then `applyMemoryOrder`.
MemoryOrder takeMemoryOrder(Operation& operation, Scope unnamed);

/// Makes the last instruction atomic if the order says so, and emits an acquire's fence.
void applyMemoryOrder(Builder& builder, MemoryOrder order);

void decodeFence(Operation& operation);

}  // namespace salicon::gpusim
