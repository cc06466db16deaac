// Each entry is fitted alone. What the others take shows only once they share a plan, and the entry
// with the largest arena is then fitted again beside that.
#include "passes/memory_limit/fit_module.h"

#include <algorithm>
#include <numeric>

namespace salicon {

MemoryLimit limitBeside(const MemoryLimit& limit, int64_t besides) {
  const auto totalOf = [own = limit.totalOf, besides](const Plan& plan) {
    return own(plan) + besides;
  };
  return {limit.bytes, totalOf, limit.launchCost};
}

std::variant<FittedPlan, Overrun> fitModule(const Module& module, PipelineOptions options,
                                            const MemoryLimit& limit) {
  PipelineOptions quiet = options;
  quiet.observe = nullptr;
  const size_t count = module.entries.size();
  std::vector<EntryPlan> entries(count);
  std::vector<std::vector<std::string>> trades(count);
  std::vector<int64_t> besides(count);
  std::vector<int64_t> arenas(count);
  std::vector<int64_t> totals(count);

  std::vector<size_t> pending(count);
  std::iota(pending.begin(), pending.end(), 0);
  while (true) {
    for (const size_t i : pending) {
      FittedEntry fitted = forEntry(module.entries[i].name, count, [&] {
        return fitEntry(module.entries[i], options, limitBeside(limit, besides[i]));
      });
      Plan alone = bufferize({fitted.entry}, quiet);
      arenas[i] = alone.arenaBytes;
      totals[i] = limit.totalOf(alone);
      if (totals[i] + besides[i] > limit.bytes) return Overrun{i, std::move(alone), besides[i]};
      entries[i] = std::move(fitted.entry);
      trades[i] = std::move(fitted.trades);
    }
    Plan plan = bufferize(entries, options);
    const int64_t total = limit.totalOf(plan);
    if (total <= limit.bytes) {
      options.spareBytes = limit.bytes - total;
      finish(plan, options);
      return FittedPlan{std::move(plan), std::move(trades)};
    }
    const size_t largest = std::ranges::max_element(arenas) - arenas.begin();
    besides[largest] = total - totals[largest];
    pending = {largest};
  }
}

}  // namespace salicon
