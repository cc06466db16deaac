#include "tools/gpusim/driver/gpu.h"

#include "tools/gpusim/error.h"

namespace salicon::gpusim {
namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint64_t kGiB = uint64_t{1} << 30;

constexpr Gpu kGpus[] = {
    {75, 40, 1024, 64 * kKiB, 16 * kGiB},            // T4
    {80, 108, 2048, 163 * kKiB, 40 * kGiB},          // A100
    {86, 72, 1536, 99 * kKiB, 24 * kGiB},            // A10
    {87, 16, 1536, 163 * kKiB, 32 * kGiB},           // Jetson AGX Orin
    {89, 58, 1536, 99 * kKiB, 24 * kGiB},            // L4
    {90, 132, 2048, 227 * kKiB, 80 * kGiB, true},    // H100
    {100, 148, 2048, 227 * kKiB, 180 * kGiB, true},  // B200
    {103, 148, 2048, 227 * kKiB, 288 * kGiB, true},  // B300
    {110, 20, 1536, 227 * kKiB, 128 * kGiB, true},   // Jetson Thor
    {120, 170, 1536, 99 * kKiB, 32 * kGiB, true},    // RTX 5090
    {121, 48, 1536, 99 * kKiB, 128 * kGiB, true},    // GB10
};

}  // namespace

const Gpu& gpuNamed(std::string_view name) {
  std::string known;
  for (const Gpu& gpu : kGpus) {
    const std::string own = fmt::format("sm_{}", gpu.architecture);
    if (name == own || name == own + 'a') return gpu;
    known += fmt::format(" sm_{}", gpu.architecture);
  }
  fail(CUDA_ERROR_NO_DEVICE, "SALICON_SIM_ARCH is '{}', which is none of:{}", name, known);
}

}  // namespace salicon::gpusim
