#include "tools/gpusim/instructions/fma.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/gpusim/builder/lanewise.h"

namespace salicon::gpusim {
namespace {

using FmaRows = std::array<uint16_t, 4>;

template <bool Masked>
void runFmas(Row* rows, std::span<const FmaRows> batch, LaneMask active) {
  for (const FmaRows& fma : batch) {
    Row& d = rows[fma[0]];
    const Row& a = rows[fma[1]];
    const Row& b = rows[fma[2]];
    const Row& c = rows[fma[3]];
    SALICON_LANE_LOOP
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const auto result = std::bit_cast<uint32_t>(std::fma(std::bit_cast<float>(a[lane]),
                                                           std::bit_cast<float>(b[lane]),
                                                           std::bit_cast<float>(c[lane])));
      const uint32_t written = Masked ? spread(active, lane) : ~0U;
      d[lane] = (result & written) | (d[lane] & ~written);
    }
  }
}

/// Runs `mode` fmas from number `immediate` on. The interpreter does not know a batch's outputs, so
/// the batch itself spares the inactive lanes.
void runBatch(Warp& warp, const Instruction& instruction) {
  const std::span batch(&warp.block->launch.kernel.fmaRows[instruction.immediate],
                        instruction.mode);
  if (warp.active == warp.alive) return runFmas<false>(warp.rows, batch, warp.active);
  runFmas<true>(warp.rows, batch, warp.active);
}

}  // namespace

Lanewise fusedMultiplyAdd(Type type) {
  return forFloat(type, []<typename T>(T a, T b, T c) { return std::fma(a, b, c); });
}

void batchFmas(Kernel& kernel) {
  if (kernel.rowCount > std::numeric_limits<uint16_t>::max()) return;
  constexpr uint8_t kLongestBatch = std::numeric_limits<decltype(Instruction::flops)>::max() / 2;
  const Handler single = fusedMultiplyAdd(kF32).handler;
  const Handler batched = vectorised<runBatch>();
  std::vector<bool> isTarget(kernel.code.size());
  for (const Instruction& instruction : kernel.code) {
    if (instruction.hasTarget()) isTarget[instruction.immediate] = true;
  }

  std::vector<Instruction> code;
  std::vector<uint32_t> movedTo;
  for (const Instruction& instruction : kernel.code) {
    if (instruction.handler != single) {
      code.push_back(instruction);
    } else {
      if (code.empty() || code.back().handler != batched || code.back().mode == kLongestBatch ||
          isTarget[movedTo.size()]) {
        code.push_back({.handler = batched,
                        .immediate = std::ssize(kernel.fmaRows),
                        .line = instruction.line});
      }
      std::copy_n(instruction.rows.begin(), 4, kernel.fmaRows.emplace_back().begin());
      code.back().flops += instruction.flops;
      code.back().wideFlops += instruction.wideFlops;
      code.back().issues += instruction.issues;
      code.back().operations += instruction.operations;
      ++code.back().mode;
    }
    movedTo.push_back(code.size() - 1);
  }
  for (Instruction& instruction : code) {
    if (instruction.hasTarget()) instruction.immediate = movedTo[instruction.immediate];
  }
  kernel.code = std::move(code);
}

}  // namespace salicon::gpusim
