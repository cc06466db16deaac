// Hopper's asynchronous rules. Each mistake is planted by one edit of a kernel that is right.
#include "tests/tools/gpusim/hopper.h"

namespace salicon::gpusim {
namespace {

/// A kernel that runs on 8 KB of zeros, followed by as much that is unwritten. Its tensor map has
/// rows of 32 bytes over all of that, and boxes of 64 rows.
struct Subject {
  std::string body;
  HopperLaunch launch;

  CUresult run() const {
    const DeviceArray<char> data(16384);
    check(cuMemsetD8(data.address, 0, 8192));
    return runOnHopper(body, launch, data.address,
                       TiledMap{{8, 1024}, {32}, {8, 64}}.over(data.address));
  }

  Subject edited(const std::string& from, const std::string& to) const {
    return {std::string(body).replace(body.find(from), from.size(), to), launch};
  }
  Subject without(const std::string& text) const { return edited(text, ""); }

  void expectClean() const { EXPECT_EQ(run(), CUDA_SUCCESS) << body; }
  void expectHazard(std::initializer_list<const char*> phrases) const {
    SCOPED_TRACE(body);
    expectError(run(), CUDA_ERROR_LAUNCH_FAILED, phrases);
  }
};

// A pipeline has one stage, at offset 0, with its "full" mbarrier at 8192 and its "empty" at 8200.
std::string waitUntilFull() { return waitFor(8192, "%r7"); }
constexpr const char* kMultiply =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%a0, %a1, %a2, %a3}, "
    "0x1000080000, 0x1000080000, 1, 1, 1, 0, 0;";
constexpr const char* kWaitForMultiply = "wgmma.wait_group.sync.aligned 0;";
constexpr const char* kReleaseStage = "@%p2 mbarrier.arrive.shared.b64 _, [8200];";
constexpr const char* kBulkLoad =
    R"(@!%p1 exit; mbarrier.arrive.expect_tx.shared.b64 _, [8192], 2048;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [0], [%map, {0, 0}], [8192];)";
constexpr const char* kProxyFence = "fence.proxy.async.shared::cta;";

/// Two warpgroups multiply what a third fills, three times over. %p1 holds in the producer's first
/// thread, %p2 in one thread of each consumer, and %r5 is a producer thread's 16 bytes.
Subject pipeline(const std::string& fill, int arrivalsWhenFull) {
  return {"@%first mbarrier.init.shared.b64 [8192], " + std::to_string(arrivalsWhenFull) + R"(;
      @%first mbarrier.init.shared.b64 [8200], 2; bar.sync 0;
      setp.lt.u32 %p0, %thread, 256; setp.eq.u32 %p1, %thread, 256;
      and.b32 %r5, %thread, 127; setp.eq.u32 %p2, %r5, 33; shl.b32 %r5, %r5, 4; mov.u32 %r4, 0;
      loop: and.b32 %r7, %r4, 1; xor.b32 %r6, %r7, 1; @%p0 bra consume;)" +
              waitFor(8200, "%r6") + fill + "bra next; consume:" + waitUntilFull() +
              "wgmma.fence.sync.aligned;" + kMultiply + "wgmma.commit_group.sync.aligned;" +
              kWaitForMultiply + kReleaseStage +
              "next: add.u32 %r4, %r4, 1; setp.lt.u32 %p3, %r4, 3; @%p3 bra loop;",
          {.threads = 384}};
}

using HopperHazards = Hopper;

TEST_F(HopperHazards, ABulkCopyIsReadOnlyAfterItsPhaseIsSeen) {
  pipeline(kBulkLoad, 1).expectClean();
  const Subject single{R"(@%first mbarrier.init.shared.b64 [8192], 1; bar.sync 0;
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [8192], 2048;
      @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [0], [%data], 2048, [8192];
      setp.lt.u32 %p0, %thread, 32; @!%p0 bra done; mov.u32 %r7, 0;)" +
                           waitUntilFull() + "done: bar.sync 0; ld.shared.u32 %r0, [64];",
                       {128}};
  const Subject multiplied = single.edited("ld.shared.u32 %r0, [64];",
                                           std::string("wgmma.fence.sync.aligned;") + kMultiply);
  for (const Subject& subject : {single, multiplied}) {
    subject.expectClean();
    subject.without(waitUntilFull()).expectHazard({"data race", "mbarrier's phase", "offset 8192"});
    subject.edited("done: bar.sync 0;", "done:").expectHazard({"mbarrier's phase"});
  }
}

TEST_F(HopperHazards, AStageIsRefilledOnlyAfterEveryMultiplyThatReadsIt) {
  const Subject stored = pipeline(std::string("st.shared.v4.b32 [%r5], {0, 0, 0, 0};") +
                                      kProxyFence + "mbarrier.arrive.shared.b64 _, [8192];",
                                  128);
  for (const Subject& subject : {pipeline(kBulkLoad, 1), stored}) {
    subject.expectClean();
    subject.without(kWaitForMultiply)
        .edited("next:", kWaitForMultiply + std::string("next:"))
        .expectHazard({"data race", "wgmma.wait_group", "a read by a wgmma"});
    subject.edited("wait_group.sync.aligned 0", "wait_group.sync.aligned 1")
        .expectHazard({"a read by a wgmma"});
    subject.edited("[8200], 2", "[8200], 1")
        .edited("%p2, %r5, 33", "%p2, %thread, 33")
        .expectHazard({"a read by a wgmma", "warpgroup 1"});
  }
}

TEST_F(HopperHazards, OneThreadReleasesWhatItsWarpgroupLoadedBeforeAMultiply) {
  const std::string load = "ld.shared.u32 %r0, [%r5];";
  const Subject subject = pipeline(kBulkLoad, 1);
  subject.edited(kMultiply, load + kMultiply).expectClean();
  subject.edited(kMultiply, kMultiply + load)
      .expectHazard({"a bulk copy's write", "a read by block"});
}

TEST_F(HopperHazards, AGenericWriteNeedsAProxyFenceOnEitherSideOfTheBarrier) {
  const std::string store = "st.shared.v4.b32 [%r5], {0, 0, 0, 0};";
  const std::string copy = "cp.async.cg.shared.global [%r5], [%data], 16;";
  const std::string arrive = "mbarrier.arrive.shared.b64 _, [8192];";
  const std::string handOver = "cp.async.mbarrier.arrive.noinc.shared.b64 [8192];";
  const std::array fills{store + arrive, copy + "cp.async.wait_all;" + arrive, copy + handOver,
                         copy + "cp.async.mbarrier.arrive.shared.b64 [8192];" + arrive};
  for (const std::string& fill : fills) {
    pipeline(fill, 128).expectHazard({"a missing proxy fence", "a wgmma's read"});
    pipeline(fill, 128).edited(waitUntilFull(), waitUntilFull() + kProxyFence).expectClean();
    pipeline(fill, 128)
        .edited(waitUntilFull(), kProxyFence + waitUntilFull())
        .expectHazard({"proxy fence"});
  }
  pipeline(copy + "cp.async.wait_all;" + kProxyFence + arrive, 128).expectClean();
  pipeline(copy + kProxyFence + "cp.async.wait_all;" + arrive, 128).expectHazard({"proxy fence"});
  pipeline(copy + kProxyFence + arrive, 128).expectHazard({"unwritten", "a wgmma's read"});
  pipeline(store + kProxyFence + handOver, 128).expectHazard({"data race", "a wgmma's read"});
}

TEST_F(HopperHazards, ABulkStoreNeedsAFenceBeforeItAndAWaitAfter) {
  const Subject subject{
      R"(shl.b32 %r5, %thread, 4; st.shared.v4.b32 [%r5], {0, 0, 0, 0}; fence.proxy.async.shared::cta;
      bar.sync 1, 128; @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 0}], [0];
      @%first cp.async.bulk.commit_group; @%first cp.async.bulk.wait_group.read 0;
      bar.sync 0; st.shared.u32 [%r5], 1;)",
      {128}};
  subject.expectClean();
  subject.without(kProxyFence).expectHazard({"a missing proxy fence", "a bulk copy's read"});
  subject.edited("read 0", "read 1").expectHazard({"data race", "a read by a bulk store"});
  Subject{subject.body, {128, 2}}.expectHazard({"data race: global write"});
}

TEST_F(HopperHazards, ATensorMapsReadsAreCheckedAsLoadsAre) {
  const Subject subject = pipeline(kBulkLoad, 1);
  subject.edited("{0, 0}", "{0, 200}").expectHazard({"unwritten memory", "offset 8192 "});
  subject.edited("loop:", "@%first st.global.u32 [%data+40], 1; loop:")
      .expectHazard({"data race: global"});
  expectError(subject.edited("{0, 0}", "{0, 500}").run(), CUDA_ERROR_ILLEGAL_ADDRESS,
              {"offset 16384 "});
}

TEST_F(HopperHazards, AWgmmaOwnsItsRegistersFromAFenceToAWait) {
  const Subject subject = pipeline(kBulkLoad, 1)
                              .edited("0x1000080000", "{%a4, %a5, %a6, %a7}")
                              .edited("1, 0, 0;", "1, 0;");
  const auto inFlight = [&](const std::string& text) {
    return subject.edited(kWaitForMultiply, text + kWaitForMultiply);
  };
  inFlight("mov.b32 %a8, %a0;").expectClean();
  inFlight("add.f32 %r0, %a3, %a3;").expectHazard({"a register is used while a wgmma has it"});
  inFlight("mov.b32 %a8, %a0; add.f32 %r0, %a8, %a8;").expectHazard({"a register is used"});
  inFlight("add.u32 %a5, %r4, 1;").expectHazard({"a register is used"});

  const std::string fence = "wgmma.fence.sync.aligned;";
  subject.edited(fence, "add.u32 %a5, %r4, 1;" + fence).expectClean();
  subject.edited(fence, fence + "add.u32 %a5, %r4, 1;").expectHazard({"a missing wgmma.fence"});
  subject.without(fence).expectHazard({"a missing wgmma.fence"});
}

TEST_F(HopperHazards, AnMBarrierIsSetUpBeforeItIsUsed) {
  const Subject subject = pipeline(kBulkLoad, 1);
  subject.without("bar.sync 0;").expectHazard({"uninitialized mbarrier", "no barrier orders"});
  subject.edited("[8200], 2", "[8208], 2").expectHazard({"uninitialized mbarrier", "offset 8200"});
  subject.edited("bar.sync 0;", "@%first st.shared.u32 [8192], 5; bar.sync 0;")
      .expectHazard({"overwritten"});
}

TEST_F(HopperHazards, AnMBarrierTakesOnlySoManyArrivalsAndBytes) {
  const auto signalled = [](const std::string& signals) {
    return Subject{"mbarrier.init.shared.b64 [0], 2;" + signals, {1}};
  };
  const std::string two = "mbarrier.arrive.shared.b64 _, [0], 2;";
  signalled(two + waitFor(0, "0") + two).expectClean();
  signalled(two + two).expectHazard({"overflows", "before any thread has seen"});
  signalled("mbarrier.arrive.expect_tx.shared.b64 _, [0], 16;" + two)
      .expectHazard({"more than its 2 arrivals"});
  signalled("mbarrier.expect_tx.shared.b64 [0], 1048575;").expectClean();
  signalled("mbarrier.expect_tx.shared.b64 [0], 1048576;").expectHazard({"tx-count of 1048576"});
}

TEST_F(HopperHazards, ABlockOutlivesWhatOthersSendIt) {
  const std::string initFence = "fence.mbarrier_init.release.cluster;";
  const std::string start = "mbarrier.init.shared.b64 [8192], 1; mov.u32 %r7, 0;" + initFence +
                            "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned; "
                            "setp.eq.u32 %p0, %rank, 0;";
  const Subject arrival{start + R"(@%p0 bra receive; st.global.u32 [%data], 1;
      mapa.shared::cluster.u32 %r0, 8192, 0; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r0];
      exit; receive:)" + waitUntilFull() +
                            "ld.global.u32 %r1, [%data];",
                        {1, 2, kClusterOfTwo}};
  arrival.expectClean();
  arrival.without(initFence).expectHazard({"uninitialized mbarrier", "block (0, 0, 0)"});
  arrival.edited("arrive.release", "arrive.relaxed").expectHazard({"data race: global read"});
  arrival.edited("receive:", "receive: exit;")
      .expectHazard({"may have exited", "into block (0, 0, 0)"});

  const Subject multicast{start + R"(mbarrier.arrive.expect_tx.shared.b64 _, [8192], 2048;
      @%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
          [0], [%map, {0, 0}], [8192], 3;)" +
                              waitUntilFull(),
                          {1, 2, kClusterOfTwo}};
  multicast.expectClean();
  multicast.edited(waitUntilFull(), "@!%p0 exit;" + waitUntilFull())
      .expectHazard({"may have exited", "into block (1, 0, 0)"});
}

TEST_F(HopperHazards, ANamedBarrierOrdersOnlyTheWarpsThatReachIt) {
  const Subject subject{
      R"(shr.u32 %r0, %thread, 5; setp.eq.u32 %p0, %r0, 0; setp.eq.u32 %p1, %r0, 1;
      @%first st.shared.u32 [0], 1; @%p0 bar.arrive 5, 64; @%p1 bar.sync 5, 64;
      @%p1 ld.shared.u32 %r1, [0];)",
      {96}};
  subject.expectClean();
  subject.edited("@%p1 ld", "@!%p0 ld").expectHazard({"data race", "thread (64, 0, 0)"});
}

TEST_F(HopperHazards, TheLastBlockToArriveMayReadAmongSomeOfItsWarps) {
  // The third warp takes no part, as a producer would not.
  const Subject subject{R"(setp.ge.u32 %p0, %thread, 64; @%p0 exit;
      mad.wide.u32 %d0, %thread, 4, %data; mad.wide.u32 %d1, %ctaid.x, 256, %d0;
      st.global.u32 [%d1+256], 1; bar.sync 1, 64; mov.pred %p1, 0; @!%first bra counted;
      fence.acq_rel.gpu; atom.global.add.u32 %r0, [%data], 1; membar.gl; setp.eq.u32 %p1, %r0, 1;
      counted: bar.red.or.pred %p2, 1, 64, %p1; @!%p2 exit;
      ld.global.u32 %r1, [%d0+256]; ld.global.u32 %r1, [%d0+512];)",
                        {96, 2}};
  subject.expectClean();
  subject.without("bar.sync 1, 64;").expectHazard({"data race: global read"});
  subject.without("membar.gl;").expectHazard({"acquire fence after the atomic"});
}

TEST_F(HopperHazards, OnlyWhatNoKernelWritesIsReadBeforeTheWaitForEarlierGrids) {
  const DeviceArray data(std::vector<int>(64));
  const auto run = [&](const std::string& body) { return runOnHopper(body, {64}, data.address); };
  const std::string wait = "griddepcontrol.launch_dependents; griddepcontrol.wait;";
  EXPECT_EQ(run("ld.global.u32 %r0, [%data];" + wait), CUDA_SUCCESS);
  EXPECT_EQ(run("@%first griddepcontrol.wait; bar.sync 0; st.global.u32 [%data], 1;"),
            CUDA_SUCCESS);
  EXPECT_EQ(run("ld.global.u32 %r0, [%data+4];" + wait), CUDA_SUCCESS);
  expectError(run("ld.global.u32 %r0, [%data];" + wait), CUDA_ERROR_LAUNCH_FAILED,
              {"before griddepcontrol.wait: global read"});
  expectError(run("st.global.u32 [%data+4], 1;" + wait), CUDA_ERROR_LAUNCH_FAILED,
              {"before griddepcontrol.wait: global write"});
}

}  // namespace
}  // namespace salicon::gpusim
