#pragma once

#include <optional>
#include <string>
#include <vector>

namespace salicon {

/// A program, by its path, and then its arguments. No shell sees them.
using Command = std::vector<std::string>;

/// The path of an executable: `name` itself if it has a slash, else the first on PATH.
std::optional<std::string> findProgram(const std::string& name);

/// Returns all that the tool printed. If it fails, throws Error with its first error.
std::string runTool(const Command& command);

}  // namespace salicon
