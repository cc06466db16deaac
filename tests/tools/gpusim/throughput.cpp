// Prints how fast the simulator itself runs CUTLASS's GEMMs on one host thread. Not a test.
#include <fmt/format.h>

#include <cstdlib>
#include <ctime>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

constexpr int kExtent = 1024;

void measure(const char* name, uint32_t rowsOfBlock) {
  CUfunction kernel = loadKernel("cutlass", name);
  const DeviceArray zeros(std::vector<float>(kExtent * kExtent));
  const DeviceArray<float> product(kExtent * kExtent);
  const Shape shape{.grid = {kExtent / rowsOfBlock, kExtent / 64, 1}, .block = {128, 1, 1}};
  const std::clock_t start = std::clock();
  check(launch(kernel, shape, zeros, zeros, product, kExtent, kExtent, kExtent));
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  fmt::print("  {:10} {:5.1f} GFLOP/s\n", name, 2e-9 * kExtent * kExtent * kExtent / seconds);
}

void measureAll(const char* title) {
  fmt::print("{}\n", title);
  measure("floatGemm", 128);
  measure("halfGemm", 64);
  measure("bfloatGemm", 64);
  measure("tf32Gemm", 64);
}

}  // namespace
}  // namespace salicon::gpusim

int main() {
  using namespace salicon::gpusim;
  setenv("SALICON_SIM_THREADS", "1", 1);
  for (const char* hazards : {"ignore", "report"}) {
    openContext("sm_80", hazards);
    measureAll(hazards);
    check(cuDevicePrimaryCtxRelease(0));
  }
  openContext("sm_80", "ignore");
  gpusim_reset_counters();
  measureAll("ignore, counting sectors and wavefronts");
}
