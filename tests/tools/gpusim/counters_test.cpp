#include <nlohmann/json.hpp>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

nlohmann::json readCounters() { return nlohmann::json::parse(gpusim_counters_json()); }

/// The counters of one warp that runs `body`.
nlohmann::json count(const std::string& body) {
  CUfunction kernel = loadPtx(body);
  const DeviceArray<char> data(4096);
  gpusim_reset_counters();
  check(launch(kernel, {.sharedBytes = 4096}, data));
  return readCounters();
}

/// Wavefronts and their ideal, when lane n runs `access` on address %r0 = n * stride.
std::pair<int, int> wavefronts(int stride, const std::string& access) {
  const nlohmann::json counters =
      count("mul.lo.u32 %r0, %thread, " + std::to_string(stride) + ";" + access);
  return {counters["shared_wavefronts"], counters["shared_wavefronts_ideal"]};
}

using Counters = LenientSimulator;

TEST_F(Counters, FlopsAreCountedForActiveLanesOnly) {
  const nlohmann::json counters = count(R"(setp.lt.u32 %p0, %thread, 10;
      @%p0 fma.rn.f32 %r0, %r1, %r1, %r1; add.f16x2 %r0, %r1, %r1; add.u32 %r0, %r1, %r1;
      mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r0, %r1}, {%r2, %r2, %r2, %r2}, {%r3, %r3}, {%r0, %r1};)");
  EXPECT_EQ(counters["scalar_flops"], 10 * 2 + 32 * 2);
  EXPECT_EQ(counters["tensor_core_flops"], 2 * 16 * 8 * 16);
}

TEST_F(Counters, AnInstructionCountsOnceForAWarpWhateverItsGuard) {
  const int prologue = count("")["instructions"];
  EXPECT_EQ(count(R"(setp.lt.u32 %p0, %thread, 10; @%p0 add.f16x2 %r0, %r1, %r1; bar.sync 0;
      fma.rn.f32 %r0, %r1, %r1, %r1; fma.rn.f32 %r0, %r0, %r1, %r1;)")["instructions"],
            prologue + 5);
}

TEST_F(Counters, AStridedLoadMovesMoreThanItAsksFor) {
  const nlohmann::json dense =
      count("mad.wide.u32 %d0, %thread, 4, %data; ld.global.u32 %r0, [%d0];");
  const nlohmann::json strided =
      count("mad.wide.u32 %d0, %thread, 64, %data; ld.global.u32 %r0, [%d0];");
  EXPECT_EQ(dense["global_bytes_requested"], 128);
  EXPECT_EQ(dense["global_bytes_moved"], 128);
  EXPECT_EQ(strided["global_bytes_requested"], 128);
  EXPECT_EQ(strided["global_bytes_moved"], 1024);
}

TEST_F(Counters, BankConflictsAddWavefrontsAndBroadcastsDoNot) {
  const std::string word = "ld.shared.u32 %r1, [%r0];";
  const std::string matrix = "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}, [%r0];";
  EXPECT_EQ(wavefronts(4, word), std::pair(1, 1));
  EXPECT_EQ(wavefronts(0, word), std::pair(1, 1));
  EXPECT_EQ(wavefronts(8, word), std::pair(2, 1));
  EXPECT_EQ(wavefronts(128, word), std::pair(32, 1));
  EXPECT_EQ(wavefronts(16, "st.shared.v4.u32 [%r0], {0, 0, 0, 0};"), std::pair(4, 4));
  EXPECT_EQ(wavefronts(64, matrix), std::pair(8, 2));
  EXPECT_EQ(wavefronts(80, matrix), std::pair(2, 2));
}

TEST_F(Counters, AResetClearsAllButTheAllocatedBytes) {
  const nlohmann::json first = count("");
  EXPECT_EQ(first["launches"], 1);
  EXPECT_EQ(first["allocations_in_run"], 0);
  EXPECT_EQ(first["kernels"][0]["name"], "test");
  EXPECT_EQ(first["kernels"][0]["launches"], 1);

  gpusim_reset_counters();
  const DeviceArray<char> more(10);
  const nlohmann::json second = readCounters();
  EXPECT_EQ(second["launches"], 0);
  EXPECT_EQ(second["allocations_in_run"], 1);
  EXPECT_EQ(second["allocated_bytes"], first["allocated_bytes"].get<uint64_t>() + 10);
}

}  // namespace
}  // namespace salicon::gpusim
