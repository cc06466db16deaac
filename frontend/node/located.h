#pragma once

#include "ir/graph/graph.h"
#include "ir/support/error.h"

namespace salicon::frontend {

/// Adds `where` to an Error from `action`.
template <typename Action>
auto at(const Origin& where, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.addContext(toString(where) + ": ");
    if (!error.diagnostic.node) error.diagnostic.node = {where.op, where.name};
    throw;
  }
}

}  // namespace salicon::frontend
