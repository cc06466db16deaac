#pragma once

#include <signal.h>
#include <sys/types.h>

#include <filesystem>

// What must not outlive the process, even if a signal such as Ctrl-C's ends it. The program, and
// not this library, handles that signal.
namespace salicon {

/// A file or a folder that is removed when this is destroyed, or first by `abandonTemporaries`.
class Temporary {
 public:
  enum class Contents : uint8_t {
    Removed,
    /// The folder is removed only if it is empty, since others may have put files in it.
    Spared,
  };

  explicit Temporary(std::filesystem::path path, Contents contents = Contents::Removed);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const std::filesystem::path& path() const { return path_; }
  /// Leaves it in place after all.
  void keep() { isKept_ = true; }

 private:
  friend void abandonTemporaries();
  void remove() const;

  std::filesystem::path path_;
  Contents contents_;
  bool isKept_ = false;
  Temporary* older_ = nullptr;
};

/// Names the process group of the tool that is running. 0 is none.
void setRunningTool(pid_t group);

/// Kills that tool and removes every Temporary. It is safe in a signal handler, and for a process
/// that is about to end.
void abandonTemporaries();

/// While this lives, signals to this thread wait, so that a handler never finds a file that no
/// Temporary has yet. Threads that it starts never take one.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld();

 private:
  sigset_t before_{};
};

}  // namespace salicon
