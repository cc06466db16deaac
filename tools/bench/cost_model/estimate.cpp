// The CUDA cost model, for __main__.py. Its arguments are a GPU's name and then TYPE,M,N,K for
// each matmul. It prints what the GPU sustains, and for each line of such figures that it reads,
// the microseconds of each matmul's best candidate. With `--peaks` alone, it prints each GPU's
// peaks and limits for bench.floors, as a line of JSON.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <iostream>
#include <map>
#include <span>
#include <sstream>

#include "backend/common/matmul.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/tile/rates.h"
#include "ir/graph/builder.h"

namespace salicon {
namespace {

Group matmulOf(Graph& graph, std::string text) {
  const std::map<std::string, DType> types{
      {"float32", DType::F32}, {"bfloat16", DType::BF16}, {"fp8", DType::F8E4M3FN}};
  std::ranges::replace(text, ',', ' ');
  std::string name;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  std::istringstream(text) >> name >> m >> n >> k;
  const DType dtype = types.at(name);

  Builder b(graph);
  const Value input = b.input("x", {dtype, {m, k}});
  const Value lhs = b.cast(input, DType::F32);
  const Value weights = b.broadcast(b.constant(Tensor(dtype, {1, 1})), {k, n});
  const Value rhs = b.cast(weights, DType::F32);
  const Value sums = graph.append(Contract{{0, 2}, {2, 1}, DType::F32, dtype}, {lhs, rhs},
                                  {DType::F32, {m, n}}, {});
  const Value result = b.cast(sums, dtype == DType::F32 ? dtype : DType::BF16);
  return {sums, {result}, {input, weights}, {lhs, sums}};
}

/// The published times are of five layers in turn, on one input. Small ones never leave the cache.
bool staysInCache(const Group& group, const cuda::Rates& gpu) {
  const Matmul matmul(group.anchor);
  const Expr elements = matmul.k() * (5 * matmul.n() + matmul.m()) + matmul.m() * matmul.n();
  return elements.value() * bytesOf(matmul.operandType()) < 2 * gpu.cachedBytes();
}

/// The peak of a DRAM that would sustain what the cache does.
double cacheGigabytes(const cuda::Rates& gpu) {
  return gpu.sustained.cacheBytesPerCycle * gpu.peak.multiprocessors * gpu.peak.gigahertz /
         gpu.sustained.memoryShare;
}

auto figuresOf(cuda::Sustained& it) {
  return std::tie(it.tensorShare, it.byteShare, it.scalarShare, it.memoryShare,
                  it.cacheBytesPerCycle, it.launchMicroseconds, it.latency, it.exposure);
}

int printPeaks() {
  for (cuda::Rates rates : cuda::knownRates()) {
    const cuda::Peaks& peak = rates.peak;
    const cuda::Gpu gpu = cuda::typicalGpu({{rates.capability}, peak.multiprocessors});
    rates.sustained.tensorShare = 1;
    const double warpRate = 1 / rates.tensorCycles(1, 1, 2, /*usesWarpgroups=*/false);
    fmt::print(R"({{"name": "{}", "capability": {}, "multiprocessors": {}, "gigahertz": {}, )"
               R"("scalar_rate": {}, "tensor_rate": {}, "warp_tensor_rate": {:.0f}, )"
               R"("gigabytes": {}, "l2_mebibytes": {}, "shared_bytes": {}, )"
               R"("reserved_bytes": {}, "resident_threads": {}}}{})",
               rates.name, rates.capability, peak.multiprocessors, peak.gigahertz, peak.scalarRate,
               peak.tensorRate, warpRate, peak.gigabytes, peak.cacheMebibytes, gpu.sharedBytes(),
               gpu.reservedBytes(), gpu.residentThreads, '\n');
  }
  return EXIT_SUCCESS;
}

int estimate(std::span<char*> arguments) {
  if (arguments[0] == std::string_view("--peaks")) return printPeaks();
  const auto gpu = std::ranges::find(cuda::knownRates(), arguments[0], &cuda::Rates::name);
  if (gpu == cuda::knownRates().end()) return EXIT_FAILURE;
  const CudaTarget target{{gpu->capability}, gpu->peak.multiprocessors, gpu->capability == 90};
  const TargetHooks hooks = targetHooks(target);
  std::deque<Graph> graphs;
  std::vector<Group> groups;
  for (const char* text : arguments.subspan(1))
    groups.push_back(matmulOf(graphs.emplace_back(), text));

  const double memoryGigabytes = gpu->peak.gigabytes;
  const auto figures = figuresOf(gpu->sustained);
  fmt::print("{}\n", fmt::join(figures, " "));
  const auto read = [](auto&... each) { return static_cast<bool>((std::cin >> ... >> each)); };
  while (std::fflush(stdout) == 0 && std::apply(read, figures)) {
    for (const Group& group : groups) {
      gpu->peak.gigabytes = staysInCache(group, *gpu) ? cacheGigabytes(*gpu) : memoryGigabytes;
      const auto best = std::ranges::min(hooks.candidates({group}), {}, [](const auto& it) {
        return std::pair(it.isFallback, it.estimatedSeconds);
      });
      fmt::print("{} ", 1e6 * best.estimatedSeconds);
    }
    fmt::print("\n");
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace salicon

int main(int count, char** arguments) {
  return count < 2 ? EXIT_FAILURE : salicon::estimate(std::span(arguments, count).subspan(1));
}
