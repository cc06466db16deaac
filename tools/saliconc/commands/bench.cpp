#include <algorithm>
#include <chrono>
#include <map>

#include "ir/support/error.h"
#include "tools/options/text.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/session/session.h"

namespace salicon {
namespace {

using Clock = std::chrono::steady_clock;

/// Without `--runs`, timing goes on for this long, and for at least this many runs.
constexpr auto kDuration = std::chrono::seconds(2);
constexpr size_t kFewestRuns = 5;

/// Each run's milliseconds, in ascending order.
std::vector<double> timeRuns(Session& session, int runs) {
  const Clock::time_point deadline = Clock::now() + kDuration;
  std::vector<double> times;
  const auto needsMore = [&] {
    if (runs > 0) return std::ssize(times) < runs;
    return times.size() < kFewestRuns || Clock::now() < deadline;
  };
  while (needsMore()) {
    session.reset();
    const Clock::time_point start = Clock::now();
    session.run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& sorted, int percent) {
  return sorted[((sorted.size() - 1) * percent + 50) / 100];
}

/// One of the library's launches. A loop's iterations are added up.
struct Profile {
  salicon_launch first;
  int64_t calls = 0;
  double flops = 0;
  double bytes = 0;
  std::vector<double> secondsByRun;
};

struct Profiler {
  std::map<uint32_t, Profile> launches;
  size_t run = 0;

  static void record(void* self, const salicon_launch* launch) {
    auto& [launches, run] = *static_cast<Profiler*>(self);
    Profile& profile = launches.try_emplace(launch->index, Profile{*launch}).first->second;
    profile.secondsByRun.resize(run + 1);
    profile.secondsByRun[run] += launch->seconds;
    if (run > 0) return;
    profile.calls += 1;
    profile.flops += static_cast<double>(launch->flops);
    profile.bytes += static_cast<double>(launch->bytes);
  }
};

void printProfile(Session& session, size_t runs) {
  Profiler profiler;
  session.observe(Profiler::record, &profiler);
  for (; profiler.run < runs; ++profiler.run) {
    session.reset();
    session.run();
  }
  session.observe(nullptr, nullptr);

  double total = 0;
  for (auto& [index, profile] : profiler.launches) {
    std::ranges::sort(profile.secondsByRun);
    total += percentile(profile.secondsByRun, 50);
  }
  fmt::print("\n{:>9} {:>6} {:>8} {:>7} {:>6}  kernel: nodes\n", "ms", "share", "GFLOP/s", "GB/s",
             "calls");
  for (const auto& [index, profile] : profiler.launches) {
    const double seconds = percentile(profile.secondsByRun, 50);
    fmt::print("{:9.4f} {:5.1f}% {:8.1f} {:7.1f} {:6}  {}: {}\n", 1e3 * seconds,
               100 * seconds / total, 1e-9 * profile.flops / seconds,
               1e-9 * profile.bytes / seconds, profile.calls, profile.first.kernel,
               printable(profile.first.nodes));
  }
}

}  // namespace

void benchCommand(const BenchFlags& flags) {
  const salicon_interface& library = openLibrary(flags.session.library);
  if (flags.session.simulate || (isCuda(library) && Simulator::standsInForDriver())) {
    throw Error(ErrorCode::OptionMismatch,
                "bench does not time the simulator, whose speed says nothing of a GPU's")
        .withAdvice("saliconc run --simulate --counters FILE.json");
  }
  Session session(library, flags.session);
  for (int run = 0; run < flags.warmUp; ++run) {
    session.reset();
    session.run();
  }
  const std::vector<double> times = timeRuns(session, flags.runs);

  fmt::print("median {:.4g} ms over {} runs on {} {}{}\n", percentile(times, 50), times.size(),
             library.info()->target, library.info()->arch,
             isCuda(library) ? ", with the copies to and from the GPU" : "");
  fmt::print("fastest {:.4g} ms, 10th to 90th percentile {:.4g} to {:.4g} ms, slowest {:.4g} ms\n",
             times.front(), percentile(times, 10), percentile(times, 90), times.back());
  if (flags.profile) printProfile(session, times.size());
}

}  // namespace salicon
