#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "tools/options/text.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/command_line.h"

namespace {

enum ExitStatus : uint8_t { kDone = 0, kRefused = 1, kWrongUsage = 2 };

int complain(ExitStatus status, std::string_view message) {
  fmt::print(stderr, "error: {}\n", salicon::printable(message));
  return status;
}

int complainOfOutput() {
  return complain(kRefused, fmt::format("cannot write standard output: {}", std::strerror(errno)));
}

}  // namespace

int main(int count, char** words) {
  using namespace salicon;
  try {
    runCommandLine({words + 1, words + count});
    return std::fflush(stdout) == 0 && !std::ferror(stdout) ? kDone : complainOfOutput();
  } catch (const UsageError& error) {
    return complain(kWrongUsage, error.what());
  } catch (const Error& error) {
    return complain(kRefused, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return complain(kRefused, error.what());
  } catch (const std::bad_alloc&) {
    return complain(kRefused, "saliconc ran out of memory");
  } catch (const std::exception& error) {
    if (std::ferror(stdout)) return complainOfOutput();
    return complain(kRefused, fmt::format("{}\n  this is a bug in saliconc", error.what()));
  }
}
