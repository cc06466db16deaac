#include "tools/saliconc/console/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "backend/toolchain/temporary.h"
#include "ir/support/error.h"
#include "tools/saliconc/console/messages.h"

namespace salicon {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

bool isTerminalInFront() {
  const char* kind = std::getenv("TERM");
  const pid_t front = tcgetpgrp(STDERR_FILENO);
  return isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb") &&
         (front <= 0 || front == getpgrp());
}

class ProgressLine {
 public:
  ProgressLine() {
    const SignalsHeld held;
    thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
  }

  void enter(std::string_view step) {
    const std::lock_guard lock(mutex_);
    step_ = step;
  }

 private:
  void show(const std::stop_token& stop) {
    using std::chrono::seconds;
    const auto start = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    std::condition_variable_any stopped;
    seconds shown(0);
    while (!stopped.wait_until(lock, stop, start + shown + seconds(1),
                               [&] { return stop.stop_requested(); })) {
      shown = std::chrono::floor<seconds>(std::chrono::steady_clock::now() - start);
      std::fputs(fmt::format("{}{} ({} s)", kEraseLine, step_, shown.count()).c_str(), stderr);
    }
    if (shown > seconds(0)) std::fputs(kEraseLine, stderr);
  }

  std::mutex mutex_;
  std::string step_;
  std::jthread thread_;
};

}  // namespace

Artifact compileWithProgress(CompileOptions options) {
  std::optional<ProgressLine> line;
  // Printed graphs would run into the line.
  if (!options.afterPass && messageFormat() == MessageFormat::Text && isTerminalInFront()) {
    line.emplace();
    options.onProgress = [&](std::string_view step) { line->enter(step); };
  }
  const std::filesystem::path source = options.entries.front().model;
  CompileResult result = compile(source, std::move(options));
  if (!result.artifact) throw Error(std::move(result.diagnostics.front()));
  return std::move(*result.artifact);
}

}  // namespace salicon
