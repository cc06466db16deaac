#include "backend/toolchain/process.h"

#include <fcntl.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "ir/support/error.h"
#include "ir/support/spelling.h"

namespace salicon {
namespace {

/// A compiler follows an error with the line at fault and a caret.
constexpr int kLinesShown = 3;

bool isError(llvm::StringRef line) {
  if (line.contains_insensitive("warning")) return false;
  return line.contains_insensitive("error") || line.contains("fatal") ||
         line.contains("undefined") || line.contains("cannot") || line.contains("failed");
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

std::vector<char*> pointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = const_cast<char*>(words[i].c_str());
  return pointers;
}

/// The tool leads a group of its own, so that a signal here can end all that it starts. Their
/// temporary files go in `scratch`, and their messages are in English.
pid_t start(const Command& command, const Workspace& scratch, const std::string& log) {
  std::vector<std::string> variables = {"TMPDIR=" + scratch.folder().string(), "LC_ALL=C"};
  for (char** each = environ; *each; ++each) {
    const std::string_view variable = *each;
    if (variable.starts_with("TMPDIR=") || variable.starts_with("LC_ALL=")) continue;
    variables.emplace_back(variable);
  }
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, log.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);

  const SignalsHeld held;
  pid_t process = 0;
  const int error = posix_spawn(&process, command.front().c_str(), &streams, &attributes,
                                pointersTo(command).data(), pointersTo(variables).data());
  posix_spawn_file_actions_destroy(&streams);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    refuse(ErrorCode::ToolFailed, "cannot run {}: {}", command.front(), std::strerror(error));
  setRunningTool(process);
  return process;
}

struct Outcome {
  std::string output;
  /// Empty if the tool succeeded.
  std::string failure;
};

Outcome execute(const Command& command) {
  const Workspace scratch;
  const std::string log = scratch.write("log", "");
  const pid_t process = start(command, scratch, log);
  int status = 0;
  int error = EINTR;
  while (error == EINTR) error = waitpid(process, &status, 0) < 0 ? errno : 0;
  setRunningTool(0);
  if (error != 0) {
    throw Error(ErrorCode::ToolFailed, "cannot wait for {}: {}", command.front(),
                std::strerror(error))
        .withAdvice("do not ignore SIGCHLD");
  }

  Outcome outcome = {readFile(log)};
  if (status == 0) return outcome;
  const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                              : fmt::format("exit status {}", WEXITSTATUS(status));
  outcome.failure =
      fmt::format("{} failed: {}{}", command.front(), how, firstError(outcome.output));
  return outcome;
}

}  // namespace

std::optional<std::string> findProgram(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
  if (!path || !llvm::sys::fs::can_execute(*path)) return std::nullopt;
  return *path;
}

std::string runTool(const Command& command) {
  Outcome outcome = execute(command);
  if (!outcome.failure.empty()) refuse(ErrorCode::ToolFailed, "{}", outcome.failure);
  return std::move(outcome.output);
}

void runToolOn(Workspace& workspace, const Command& command) {
  const auto [output, failure] = execute(command);
  if (failure.empty()) return;
  for (const char* reason : {"No space left on device", "Disk quota exceeded", "File too large"}) {
    if (output.find(reason) == std::string::npos) continue;
    throw Error(ErrorCode::FileAccess, "{}", failure)
        .withAdvice("make room in the library's folder and in " +
                    workspace.folder().parent_path().string());
  }
  // The weights are large, and no help in finding a fault in the code.
  std::error_code ignored;
  std::filesystem::remove(workspace.file(kWeightsBlobName), ignored);
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + shellWord(word);
  workspace.write("log.txt", line + "\n" + output);
  workspace.keep();
  refuse(ErrorCode::ToolFailed, "{}\n  the source and log.txt are kept in {}", failure,
         workspace.folder().string());
}

}  // namespace salicon
