#include <signal.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "backend/toolchain/temporary.h"
#include "ir/support/error.h"
#include "tools/saliconc/command_line.h"
#include "tools/saliconc/console/messages.h"

namespace {

enum ExitStatus : uint8_t { kDone = 0, kRefused = 1, kWrongUsage = 2 };

void onEndingSignal(int number) {
  salicon::abandonTemporaries();
  raise(number);
}

void handleSignals() {
  struct sigaction action = {};
  action.sa_handler = onEndingSignal;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigfillset(&action.sa_mask);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGABRT, SIGBUS, SIGSEGV}) {
    // One that is ignored, as under nohup, or that a sanitizer handles, is left as it is.
    struct sigaction now = {};
    if (sigaction(number, nullptr, &now) == 0 && now.sa_handler == SIG_DFL) {
      sigaction(number, &action, nullptr);
    }
  }
  // A write past the limit on a file's size then fails, as on a full disk.
  signal(SIGXFSZ, SIG_IGN);
  // If the parent ignored this one, no tool's exit status could be had.
  signal(SIGCHLD, SIG_DFL);
}

int complain(const salicon::Diagnostic& diagnostic) {
  salicon::printError(diagnostic);
  return diagnostic.code == salicon::ErrorCode::Usage ? kWrongUsage : kRefused;
}

int complainOfOutput() {
  return complain({salicon::ErrorCode::FileAccess,
                   fmt::format("cannot write standard output: {}", std::strerror(errno))});
}

}  // namespace

int main(int count, char** words) {
  handleSignals();
  try {
    salicon::runCommandLine({words + 1, words + count});
    return std::fflush(stdout) == 0 && !std::ferror(stdout) ? kDone : complainOfOutput();
  } catch (const std::exception& error) {
    return std::ferror(stdout) ? complainOfOutput() : complain(salicon::diagnose(error));
  }
}
