#include "runtime/ort/saliconc.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

namespace salicon::ort {

std::filesystem::path installedPrefix() {
  static const std::filesystem::path prefix = [] {
    Dl_info library;
    dladdr(reinterpret_cast<const void*>(&installedPrefix), &library);
    return std::filesystem::weakly_canonical(library.dli_fname).parent_path().parent_path();
  }();
  return prefix;
}

std::string runSaliconc(const std::string& command, const ModelFiles& model, Words flags) {
  const TemporaryFolder folder;
  flags.insert(flags.begin(),
               {installedPrefix() / "bin/saliconc", command, model.restoreIn(folder)});
  std::vector<char*> arguments;
  arguments.reserve(flags.size() + 1);
  for (std::string& word : flags) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const UnnamedFile output;
  const UnnamedFile messages;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, messages.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + flags[0]);

  // A host that ignores SIGCHLD leaves no status, so the message counts too.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  const std::string said = contentsOf(messages.path());
  if (status == 0 && !said.starts_with("error: ")) return contentsOf(output.path());
  throw std::runtime_error("saliconc failed: " +
                           (said.empty() ? "wait status " + std::to_string(status) : said));
}

}  // namespace salicon::ort
