#pragma once

#include "ir/graph/graph.h"
#include "ir/support/error.h"

namespace salicon::frontend {

/// Adds `where` to the message of an Error from `action`.
template <typename Action>
auto at(const Origin& where, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    refuse("{}: {}", toString(where), error.what());
  }
}

}  // namespace salicon::frontend
