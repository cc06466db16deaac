// Mistakes that a GPU lets pass. Each is planted beside the nearest kernel that is right.
#include <nlohmann/json.hpp>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

constexpr Shape kOneWarp{.sharedBytes = 1024};
constexpr Shape kTwoWarps{.block = {64, 1, 1}, .sharedBytes = 1024};
constexpr Shape kFourBlocks{.grid = {4, 1, 1}, .block = {64, 1, 1}, .sharedBytes = 1024};

/// Runs `body` on 2 KB of zeros, followed by as much that is unwritten. A thread finds the offset
/// of its own word in %r7, and that word's global address in %d7.
CUresult runChecked(const std::string& body, const Shape& shape) {
  const DeviceArray<char> data(4096);
  check(cuMemsetD8(data.address, 0, 2048));
  return launch(loadPtx("shl.b32 %r7, %thread, 2; mad.wide.u32 %d7, %thread, 4, %data;" + body),
                shape, data);
}

void expectClean(const std::string& body, const Shape& shape) {
  EXPECT_EQ(runChecked(body, shape), CUDA_SUCCESS) << body;
}

void expectHazard(const std::string& body, const Shape& shape,
                  std::initializer_list<const char*> phrases) {
  SCOPED_TRACE(body);
  expectError(runChecked(body, shape), CUDA_ERROR_LAUNCH_FAILED, phrases);
}

using Hazards = Simulator;

TEST_F(Hazards, AReadOfUnwrittenMemoryIsFoundToTheByte) {
  expectClean("ld.global.u32 %r0, [%data+2044];", kOneWarp);
  expectHazard("ld.global.u32 %r0, [%data+2048];", kOneWarp, {"unwritten", "offset 2048 "});
  expectHazard("red.global.add.u32 [%data+2048], 1;", kOneWarp, {"unwritten", "atomic"});
  expectClean("st.global.u8 [%d7+2048], 1; ld.global.u8 %r0, [%d7+2048];", kOneWarp);
  expectHazard("st.global.u8 [%d7+2048], 1; ld.global.u16 %h0, [%d7+2048];", kOneWarp,
               {"unwritten"});
  expectHazard("st.shared.u16 [%r7], 1; ld.shared.u32 %r0, [%r7];", kOneWarp,
               {"unwritten memory: shared read"});
}

TEST_F(Hazards, ABlockDoesNotInheritSharedMemory) {
  expectHazard(R"(mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0;
      @%p0 st.shared.u32 [%r7], 1; ld.shared.u32 %r0, [%r7];)",
               kFourBlocks, {"unwritten", "block (1, 0, 0)"});
}

TEST_F(Hazards, ACopyOfUnwrittenMemoryIsFound) {
  const DeviceArray<char> data(100);
  check(cuMemsetD8(data.address, 0, 37));
  std::array<char, 100> bytes{};
  EXPECT_EQ(cuMemcpyDtoH(bytes.data(), data.address, 37), CUDA_SUCCESS);
  expectError(cuMemcpyDtoH(bytes.data(), data.address, 100), CUDA_ERROR_LAUNCH_FAILED,
              {"unwritten", "offset 37 "});
}

TEST_F(Hazards, WarpsThatShareMemoryNeedABarrierEachWay) {
  const auto checkSpace = [&](const std::string& space) {
    const bool isShared = space == "shared";
    const std::string write = "st." + space + ".u32 " + (isShared ? "[%r7]" : "[%d7]") + ", %r7;";
    const std::string read = "xor.b32 %r1, %r7, 128; mad.wide.u32 %d1, %r1, 1, %data; ld." + space +
                             ".u32 %r0, " + (isShared ? "[%r1];" : "[%d1];");
    const std::string start = write + "bar.sync 0;";
    expectClean(start + read + "bar.sync 0;" + start + read, kTwoWarps);
    expectHazard(start + write + read, kTwoWarps, {"data race", "no barrier"});
    expectHazard(start + read + write, kTwoWarps, {"data race", "no barrier"});
    // Only the second warp writes, after the first has read and with nothing written nearby.
    expectHazard(start + read + "setp.ge.u32 %p0, %thread, 32; @%p0 " + write, kTwoWarps,
                 {"data race", "a read by block (0, 0, 0), thread (0, 0, 0)"});
  };
  checkSpace("shared");
  checkSpace("global");
}

TEST_F(Hazards, LanesThatShareMemoryNeedAWarpBarrier) {
  const std::string write = "st.shared.u32 [%r7], %r7;";
  const std::string read = "xor.b32 %r1, %r7, 4; ld.shared.u32 %r0, [%r1];";
  expectClean(write + "bar.warp.sync -1;" + read + "bar.warp.sync -1;" + write, kTwoWarps);
  expectHazard(write + read, kOneWarp, {"data race", "no warp barrier"});
  expectHazard(write + "bar.warp.sync -1;" + read + write, kOneWarp, {"data race", "a read by"});
}

TEST_F(Hazards, AWriterRacesWithTheOtherReadersOfWhatItHasRead) {
  expectHazard(R"(st.shared.u32 [%r7], 0; bar.sync 0; ld.shared.u32 %r0, [dynamic];
      setp.eq.u32 %p0, %thread, 0; @%p0 st.shared.u32 [dynamic], 1;)",
               kOneWarp, {"data race", "a read by"});
}

TEST_F(Hazards, NeighbouringBytesAndEqualValuesAreNoRace) {
  expectClean(R"(cvt.u64.u32 %d0, %thread; add.u64 %d0, %d0, %data;
      st.global.u8 [%d0], %thread; ld.global.u8 %r0, [%d0];
      st.shared.u8 [%thread], %thread; ld.shared.u8 %r0, [%thread];)",
              kTwoWarps);
  expectClean("st.global.u32 [%data], 7; st.shared.u16 [dynamic], 7;", kFourBlocks);
  expectHazard("st.shared.u32 [dynamic], %thread;", kOneWarp, {"data race", "a write by"});
}

TEST_F(Hazards, BlocksRaceWhateverTheirBarriers) {
  expectHazard("mov.u32 %r0, %ctaid.x; st.global.u32 [%d7], %r0; bar.sync 0;", kFourBlocks,
               {"data race: global write", "no fence and atomic"});
  expectClean("red.global.add.u32 [%data], 1;", kFourBlocks);
  expectHazard("red.global.add.u32 [%data], 1; ld.global.u32 %r0, [%data];", kFourBlocks,
               {"data race"});
}

/// Each block writes a part, and the last to arrive reads them all and clears the counter.
std::string lastBlockSums(const std::string& publish, const std::string& count,
                          const std::string& acquire = "@%p0 membar.gl;",
                          const std::string& load = "ld.global.cg.u32") {
  return R"(mov.u32 %r0, %ctaid.x; mad.wide.u32 %d0, %r0, 256, %d7; st.global.u32 [%d0+256], %r0;
      setp.eq.u32 %p0, %thread, 0;)" +
         publish + "@%p0 " + count + " %r1, [%data], 1;" + acquire +
         R"(@%p0 st.shared.u32 [dynamic], %r1;
      bar.sync 0; ld.shared.u32 %r1, [dynamic]; setp.ne.u32 %p1, %r1, 3; @%p1 ret;)" +
         load + " %r2, [%d7+256];" + load + " %r2, [%d7+512];" + load + " %r2, [%d7+768];" + load +
         " %r2, [%d7+1024]; @%p0 st.global.u32 [%data], 0;";
}

TEST_F(Hazards, AFenceAndAnAtomicHandWritesToAnotherBlock) {
  const std::string add = "atom.global.add.u32";
  expectClean(lastBlockSums("membar.gl; bar.sync 0;", add), kFourBlocks);
  expectClean(lastBlockSums("bar.sync 0; @%p0 fence.acq_rel.gpu;", add), kFourBlocks);
  expectClean(lastBlockSums("bar.sync 0;", "atom.acq_rel.gpu.global.add.u32", ""), kFourBlocks);
  for (const char* tooLittle :
       {"bar.sync 0;", "membar.gl;", "membar.cta; bar.sync 0;", "@%p0 membar.gl; bar.sync 0;"}) {
    // Blocks run on several threads, so either the read or the write may be the second.
    expectHazard(lastBlockSums(tooLittle, add), kFourBlocks, {"data race: global"});
  }
}

TEST_F(Hazards, TheReaderNeedsAnAcquireFenceAfterItsAtomic) {
  const std::string publish = "membar.gl; bar.sync 0;";
  const std::string add = "atom.global.add.u32";
  expectClean(lastBlockSums(publish, "atom.acquire.gpu.global.add.u32", ""), kFourBlocks);
  expectClean(lastBlockSums(publish, add, "", "membar.gl; ld.global.u32"), kFourBlocks);
  for (const char* tooLittle :
       {"", "membar.cta;", "fence.release.gpu;", "setp.ge.u32 %p1, %thread, 32; @%p1 membar.gl;"}) {
    expectHazard(lastBlockSums(publish, add, tooLittle), kFourBlocks, {"no acquire fence"});
  }
  expectHazard(lastBlockSums("bar.sync 0;", "atom.release.gpu.global.add.u32", ""), kFourBlocks,
               {"no acquire fence"});
}

TEST_F(Hazards, ANonCoherentLoadMustNotReadWhatItsKernelWrote) {
  const std::string load = "ld.global.nc.u32";
  expectHazard(
      lastBlockSums("membar.gl; bar.sync 0;", "atom.global.add.u32", "@%p0 membar.gl;", load),
      kFourBlocks, {"stale read: non-coherent global read"});
  expectHazard("st.global.u32 [%d7], 1;" + load + " %r0, [%d7];", kOneWarp,
               {"stale read", "written in this kernel by block (0, 0, 0), thread (0, 0, 0)"});
  expectClean("st.global.u32 [%d7+128], 1;" + load + " %r0, [%d7];", kOneWarp);
}

TEST_F(Hazards, AnAtomicOfBlockScopeIsAtomicOnlyWithinItsBlock) {
  const std::string add = "atom.global.cta.add.u32 %r0, [%data], 1;";
  expectClean(add, kTwoWarps);
  expectHazard(add, kFourBlocks, {"data race", "no atomic of device scope"});
  expectHazard("mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 2; @%p0 " + add +
                   "@!%p0 red.global.add.u32 [%data], 1;",
               kFourBlocks, {"no atomic of device scope"});
  expectClean("atom.global.sys.add.u32 %r0, [%data], 1;", kFourBlocks);
}

TEST_F(Hazards, AFenceOfBlockScopeHandsWritesToAnotherWarp) {
  const auto lastWarpReads = [](const std::string& fence) {
    return "st.global.u32 [%d7+256], 1;" + fence + R"(atom.global.cta.add.u32 %r0, [%data], 1;
        setp.lt.u32 %p0, %r0, 63; @%p0 ret;)" +
           fence + "ld.global.u32 %r0, [%data+256];";
  };
  expectClean(lastWarpReads("membar.cta;"), kTwoWarps);
  expectHazard(lastWarpReads(""), kTwoWarps, {"data race"});
}

TEST_F(Hazards, AnAsynchronousCopyNeedsItsWaitAndThenABarrier) {
  const std::string copy = "cp.async.ca.shared.global [%r7], [%d7], 4; cp.async.commit_group;";
  const std::string read = "xor.b32 %r1, %r7, 128; ld.shared.u32 %r0, [%r1];";
  expectClean(copy + "cp.async.wait_group 0; bar.sync 0;" + read, kTwoWarps);
  expectHazard(copy + "cp.async.wait_group 1; bar.sync 0;" + read, kTwoWarps,
               {"a cp.async has not been waited for"});
  expectHazard(
      copy + "bar.sync 0; cp.async.wait_group 0; setp.ge.u32 %p0, %thread, 32; @!%p0 ret;" + read,
      kTwoWarps, {"data race"});
  expectHazard(copy +
                   "cp.async.wait_all; bar.sync 0; setp.lt.u32 %p0, %thread, 32; @!%p0 bra COPY;" +
                   read + "ret; COPY:" + copy,
               kTwoWarps, {"data race: shared write", "a read by"});
}

TEST_F(Hazards, EveryThreadMustReachTheSameBarrier) {
  expectHazard("setp.lt.u32 %p0, %thread, 40; @%p0 bar.sync 0;", kTwoWarps,
               {"divergent", "never reaches it", "thread (40, 0, 0)"});
  expectHazard("setp.lt.u32 %p0, %thread, 32; @%p0 bar.sync 0; @!%p0 bar.sync 0;", kTwoWarps,
               {"divergent", "waits at another one"});
  expectClean("setp.lt.u32 %p0, %thread, 32; @%p0 bar.sync 1, 32;", kTwoWarps);
  expectClean("mov.u32 %r0, %ctaid.x; setp.lt.u32 %p0, %r0, 2; @%p0 bar.sync 0;", kFourBlocks);
}

TEST_F(Hazards, ByDefaultAHazardIsPrintedOnceAndCounted) {
  switchTo("", "");
  gpusim_reset_counters();
  testing::internal::CaptureStderr();
  expectClean("ld.shared.u32 %r0, [dynamic];", kOneWarp);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("hazard: unwritten"));
  testing::internal::CaptureStderr();
  expectClean("ld.shared.u32 %r0, [dynamic];", kOneWarp);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(nlohmann::json::parse(gpusim_counters_json())["kernels"][0]["hazards"], 2);
}

}  // namespace
}  // namespace salicon::gpusim
