#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Patterns for tensors' names, in which `*` stands for any text and nothing else is special.
namespace salicon::frontend {

using Captures = std::vector<std::string_view>;

/// What each `*` stands for, the earlier ones as short as they can be.
std::optional<Captures> matchGlob(std::string_view pattern, std::string_view name);

/// The pattern with its stars replaced, in order.
std::string fillGlob(std::string_view pattern, const Captures& captures);

}  // namespace salicon::frontend
