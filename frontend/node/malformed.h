#pragma once

#include "ir/support/error.h"

namespace salicon::frontend {

/// Starts the message of a guard that fails each run which takes a branch.
constexpr std::string_view kRefusedBranch = "the branch that it takes is refused: ";

/// A refusal of a graph that lacks something at any shape, so even in a branch that no run takes.
struct Malformed : Error {
  template <typename... Arguments>
  explicit Malformed(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Error(ErrorCode::ModelRefused, format, std::forward<Arguments>(arguments)...) {}
};

}  // namespace salicon::frontend
