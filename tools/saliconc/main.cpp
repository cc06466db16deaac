#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ir/support/error.h"
#include "ir/support/spelling.h"
#include "tools/options/text.h"
#include "tools/saliconc/command_line.h"

namespace {

enum ExitStatus : uint8_t { kDone = 0, kRefused = 1, kWrongUsage = 2 };

int complain(const salicon::Diagnostic& diagnostic) {
  fmt::print(stderr, "error: {}\n", salicon::printable(spellForCommandLine(diagnostic)));
  return diagnostic.code == salicon::ErrorCode::Usage ? kWrongUsage : kRefused;
}

int complainOfOutput() {
  return complain({salicon::ErrorCode::FileAccess,
                   fmt::format("cannot write standard output: {}", std::strerror(errno))});
}

}  // namespace

int main(int count, char** words) {
  using namespace salicon;
  try {
    runCommandLine({words + 1, words + count});
    return std::fflush(stdout) == 0 && !std::ferror(stdout) ? kDone : complainOfOutput();
  } catch (const std::exception& error) {
    return std::ferror(stdout) ? complainOfOutput() : complain(diagnose(error));
  }
}
