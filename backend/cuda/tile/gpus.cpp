#include "backend/cuda/tile/gpus.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/support/error.h"

namespace salicon::cuda {
namespace {

constexpr std::array kGpus = std::to_array<Gpu>({
    {75, 40, 64, 1024},     // T4
    {80, 108, 164, 2048},   // A100
    {86, 82, 100, 1536},    // RTX 3090
    {87, 16, 164, 1536},    // Jetson AGX Orin
    {89, 128, 100, 1536},   // RTX 4090
    {90, 132, 228, 2048},   // H100
    {100, 148, 228, 2048},  // B200
    {103, 148, 228, 2048},  // B300
    {110, 20, 228, 1536},   // Jetson Thor
    {120, 170, 100, 1536},  // RTX 5090
    {121, 48, 100, 1536},   // GB10
});

}  // namespace

std::span<const Gpu> knownGpus() { return kGpus; }

Gpu typicalGpu(const CudaTarget& target) {
  const auto* found = std::ranges::find(kGpus, target.archs.front(), &Gpu::capability);
  expect(found != kGpus.end(), "an architecture is not in the table of GPUs");
  Gpu gpu = *found;
  gpu.multiprocessors = target.multiprocessors;
  return gpu;
}

int64_t sharedBytesLimit(const CudaTarget& target) {
  int64_t limit = std::numeric_limits<int64_t>::max();
  for (const Gpu& gpu : kGpus) {
    if (target.serves(gpu.capability)) {
      limit = std::min(limit, gpu.sharedBytes() - gpu.reservedBytes());
    }
  }
  return limit;
}

bool hasTensorCoresFor(DType operandType, const CudaTarget& target) {
  if (operandType == DType::F8E4M3FN) return target.archs.front() >= 89;
  const bool needsAmpere =
      operandType == DType::BF16 || operandType == DType::F32 || operandType == DType::U8;
  return operandType == DType::F16 || (needsAmpere && target.archs.front() >= 80);
}

}  // namespace salicon::cuda
