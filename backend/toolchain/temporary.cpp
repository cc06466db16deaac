// All that `abandonTemporaries` reaches makes only system calls, since it may interrupt malloc.
#include "backend/toolchain/temporary.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <string_view>
#include <utility>

namespace salicon {
namespace {

/// The list of all that live, from the newest.
Temporary* newest = nullptr;
std::mutex listMutex;
std::atomic<pid_t> runningGroup = 0;

void removeTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0 || errno == ENOENT) return;
  // A tool that was just killed may still finish making one file.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) return;
    alignas(dirent64) std::array<char, 2048> entries{};
    for (ssize_t bytes = 0; (bytes = getdents64(folder, entries.data(), entries.size())) > 0;) {
      for (ssize_t at = 0; at < bytes;) {
        const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
        const std::string_view inner = entry->d_name;
        if (inner != "." && inner != "..") removeTree(folder, entry->d_name);
        at += entry->d_reclen;
      }
    }
    close(folder);
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0) return;
  }
}

}  // namespace

Temporary::Temporary(std::filesystem::path path, Contents contents)
    : path_(std::move(path)), contents_(contents) {
  const SignalsHeld held;
  const std::lock_guard lock(listMutex);
  older_ = std::exchange(newest, this);
}

Temporary::~Temporary() {
  const SignalsHeld held;
  remove();
  const std::lock_guard lock(listMutex);
  Temporary** link = &newest;
  while (*link != this) link = &(*link)->older_;
  *link = older_;
}

void Temporary::remove() const {
  if (isKept_) return;
  if (contents_ == Contents::Removed) return removeTree(AT_FDCWD, path_.c_str());
  rmdir(path_.c_str());
}

void abandonTemporaries() {
  if (const pid_t group = runningGroup) {
    kill(-group, SIGKILL);
    waitpid(group, nullptr, 0);
  }
  for (const Temporary* each = newest; each; each = each->older_) each->remove();
}

void setRunningTool(pid_t group) { runningGroup = group; }

SignalsHeld::SignalsHeld() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsHeld::~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

}  // namespace salicon
