#pragma once

#include <atomic>
#include <thread>

namespace salicon {

/// Once a compile has taken a second, keeps one line of a terminal saying what it is doing and for
/// how long it has run. The line is erased at the end. A file or a pipe gets nothing.
class Progress {
 public:
  Progress(const char* stage, bool isWanted);

  void enter(const char* stage) { stage_ = stage; }

 private:
  void show(const std::stop_token& stop) const;

  std::atomic<const char*> stage_;
  std::jthread thread_;
};

}  // namespace salicon
