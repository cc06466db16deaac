#pragma once

#include <signal.h>
#include <sys/types.h>

#include <filesystem>

// What must not outlive the process, even if a signal such as Ctrl-C's ends it.
namespace salicon {

/// A file or a folder that is removed when this is destroyed, or first by such a signal.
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
  static void onSignal(int number);
  void remove() const;

  std::filesystem::path path_;
  Contents contents_;
  bool isKept_ = false;
  Temporary* older_ = nullptr;
};

/// Such a signal kills this group of processes before it removes any file. 0 is none.
void killOnSignal(pid_t group);

/// While this lives, signals to this thread wait. Threads that it starts never take one.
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
