#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/toolchain/files.h"

namespace salicon {

/// A program, by its path, and then its arguments. No shell sees them.
using Command = std::vector<std::string>;

inline void append(Command& command, const Command& more) {
  command.insert(command.end(), more.begin(), more.end());
}

/// The path of an executable: `name` itself if it has a slash, else the first on PATH.
std::optional<std::string> findProgram(const std::string& name);

/// Returns all that the tool printed. If it fails, throws Error with its first error.
std::string runTool(const Command& command);

/// The one file of a workspace that is never kept.
inline constexpr std::string_view kWeightsBlobName = "weights.bin";

/// Runs a tool on the generated files in `workspace`. If it fails, those are kept with the command
/// and all that it printed, and the Error says where.
void runToolOn(Workspace& workspace, const Command& command);

}  // namespace salicon
