#include "backend/link/process.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>

#include <algorithm>
#include <array>

#include "backend/link/files.h"
#include "ir/error.h"

namespace salicon {
namespace {

/// A compiler follows an error with the line at fault and a caret.
constexpr int kLinesShown = 3;

bool isError(llvm::StringRef line) {
  return line.contains_insensitive("error") || line.contains("fatal") ||
         line.contains("undefined") || line.contains("cannot");
}

/// Each line is indented and begins with its line break.
std::string firstError(llvm::StringRef output) {
  llvm::SmallVector<llvm::StringRef> lines;
  output.split(lines, '\n', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  const auto* line = std::ranges::find_if(lines, isError);
  if (line == lines.end()) line = lines.begin();
  std::string text;
  for (int shown = 0; shown < kLinesShown && line != lines.end(); ++shown, ++line) {
    text += "\n  " + line->str();
  }
  return text;
}

}  // namespace

std::optional<std::string> findProgram(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
  if (!path || !llvm::sys::fs::can_execute(*path)) return std::nullopt;
  return *path;
}

std::string runTool(const Command& command) {
  const Workspace workspace;
  const std::string log = workspace.write("log", "");
  const std::vector<llvm::StringRef> arguments(command.begin(), command.end());
  const std::array<std::optional<llvm::StringRef>, 3> streams = {"", log, log};
  std::string failure;
  const int status = llvm::sys::ExecuteAndWait(command.front(), arguments, std::nullopt, streams,
                                               /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure);
  std::string output = readFile(log);
  if (status == 0) return output;
  refuse("{} failed: {}{}", command.front(),
         failure.empty() ? fmt::format("exit status {}", status) : failure, firstError(output));
}

}  // namespace salicon
