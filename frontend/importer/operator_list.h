#pragma once

#include <map>
#include <string_view>

namespace salicon::frontend {

/// The operators that are imported directly, and the limits of each, which may be empty.
std::map<std::string_view, std::string_view> listOperators();

}  // namespace salicon::frontend
