#include "tools/compiler/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "backend/toolchain/temporary.h"

namespace salicon {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

bool isTerminalInFront() {
  const char* kind = std::getenv("TERM");
  const pid_t front = tcgetpgrp(STDERR_FILENO);
  return isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb") &&
         (front <= 0 || front == getpgrp());
}

}  // namespace

Progress::Progress(const char* stage, bool isWanted) : stage_(stage) {
  if (!isWanted || !isTerminalInFront()) return;
  const SignalsHeld held;
  thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::show(const std::stop_token& stop) const {
  using std::chrono::seconds;
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  seconds shown(0);
  while (!stopped.wait_until(lock, stop, start + shown + seconds(1),
                             [&] { return stop.stop_requested(); })) {
    shown = std::chrono::floor<seconds>(std::chrono::steady_clock::now() - start);
    std::fputs(fmt::format("{}{} ({} s)", kEraseLine, stage_.load(), shown.count()).c_str(),
               stderr);
  }
  if (shown > seconds(0)) std::fputs(kEraseLine, stderr);
}

}  // namespace salicon
