#include <algorithm>
#include <chrono>

#include "ir/error.h"
#include "tools/saliconc/commands.h"
#include "tools/saliconc/session.h"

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

}  // namespace

void benchCommand(const BenchFlags& flags) {
  const salicon_interface& library = openLibrary(flags.session.library);
  if (flags.session.simulate || (isCuda(library) && Simulator::standsInForDriver())) {
    refuse(
        "bench does not time the simulator, whose speed says nothing of a GPU's\n"
        "  try: saliconc run --simulate --counters FILE.json");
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
}

}  // namespace salicon
