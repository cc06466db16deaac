// Finds a container's quota of processor time. The input is the files' texts, with a NUL between.
#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "ir/support/error.h"
#include "tools/fuzz/files/harness.h"

extern "C" {
#include "runtime/cpu/quota.h"
}

namespace {

struct File {
  std::string_view name;
  std::string text;
};

std::array<File, 5> files = {
    {{"/mountinfo"}, {"/cgroup"}, {"/cpu.max"}, {"/cpu.cfs_quota_us"}, {"/cpu.cfs_period_us"}}};

}  // namespace

extern "C" decltype(fopen) __real_fopen;

/// The input names folders, so each of these files is served from memory, wherever it is sought.
extern "C" FILE* __wrap_fopen(const char* path, const char* mode) {
  for (auto& [name, text] : files) {
    if (!std::string_view(path).ends_with(name)) continue;
    return text.empty() ? nullptr : fmemopen(text.data(), text.size(), "r");
  }
  return __real_fopen(path, mode);
}

void salicon::fuzz::read(std::string_view contents) {
  for (File& file : files) {
    file.text = contents.substr(0, contents.find('\0'));
    contents.remove_prefix(std::min(file.text.size() + 1, contents.size()));
  }
  expect(processorQuota("process") >= 1, "a quota allows a thread");
}
