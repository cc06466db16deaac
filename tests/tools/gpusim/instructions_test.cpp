// Corners of the PTX manual that compiled C++ seldom reaches, one instruction at a time.
#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

/// The value that `body` leaves in %r0, in each lane of a warp.
std::vector<uint32_t> lanesAfter(const std::string& body) {
  const DeviceArray<uint32_t> out(32);
  check(launch(loadPtx(body + "; mad.wide.u32 %d7, %thread, 4, %data; st.global.u32 [%d7], %r0;"),
               {}, out));
  return out.read(32);
}

void expectResults(std::initializer_list<std::pair<const char*, uint32_t>> cases, size_t lane = 0) {
  for (const auto& [body, result] : cases) EXPECT_EQ(lanesAfter(body)[lane], result) << body;
}

using Instructions = LenientSimulator;

TEST_F(Instructions, BitFieldsAndShiftsFollowTheManual) {
  expectResults({
      {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
      {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
      {"bfe.s32 %r0, 0x80000000, 28, 8", 0xFFFFFFF8},
      {"bfe.s32 %r0, -1, 4, 0", 0},
      {"bfi.b32 %r0, 0xFF5, 0x1234, 4, 4", 0x1254},
      {"bmsk.clamp.b32 %r0, 28, 40", 0xF0000000},
      {"prmt.b32 %r0, 0x33228100, 0x77665544, 0x9147", 0xFF814477},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A", 0x1A},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 %r0, 5, 9, 40", 9},
      {"shl.b32 %r0, 1, 32", 0},
      {"shr.s32 %r0, -8, 99", 0xFFFFFFFF},
      {"clz.b64 %r0, 1", 63},
      {"popc.b64 %r0, -1", 64},
      {"brev.b32 %r0, 6", 0x60000000},
      {"bfind.s32 %r0, -16", 3},
      {"bfind.shiftamt.u32 %r0, 0", 0xFFFFFFFF},
      {"mov.b64 {%h0, %h1, %h2, _}, 0x4444333322221111; mov.b32 %r0, {%h2, %h0}", 0x11113333},
  });
}

TEST_F(Instructions, IntegersCarryAndSaturate) {
  expectResults({
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0", 6},
      {"sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r0, 5, 0", 4},
      {"add.sat.s32 %r0, 0x7FFFFFFF, 9", 0x7FFFFFFF},
      {"mul.hi.s32 %r0, -2, 3", 0xFFFFFFFF},
      {"mul.wide.s16 %r0, -2, 0x4001", 0xFFFF7FFE},
      {"div.s32 %r0, 0x80000000, -1", 0x80000000},
      {"dp2a.lo.u32.u32 %r0, 0x01000003, 0x07070205, 1", 528},
      {"dp2a.hi.s32.s32 %r0, 0xFFFF0003, 0xFE050707, 1", 18},
      {"dp4a.s32.u32 %r0, 0x01FF, 0x03FF, 300", 48},
      {"cvt.sat.s8.s32 %r0, -300", 0xFFFFFF80},
      {"cvt.sat.u16.s32 %r0, -300", 0},
      {"cvt.rzi.u8.f32 %r0, 300.5", 255},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rmi.s32.f32 %r0, -2.5", 0xFFFFFFFD},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
  });
}

TEST_F(Instructions, FloatModifiersRoundFlushAndClamp) {
  expectResults({
      {"add.rp.f32 %r0, 1.0, 0f00000001", 0x3F800001},
      {"add.rp.ftz.f32 %r0, 1.0, 0f00000001", 0x3F800000},
      {"fma.rz.f32 %r0, -1.0, 0f00000001, 1.0", 0x3F7FFFFF},
      {"div.rm.f32 %r0, 1.0, 3.0", 0x3EAAAAAA},
      {"cvt.rz.f32.u32 %r0, 0xFFFFFFFF", 0x4F7FFFFF},
      {"cvt.rp.f32.f64 %r0, 0d3FF0000000000001", 0x3F800001},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000},
      {"cvt.sat.f32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rn.relu.f16x2.f32 %r0, 1.0, -1.0", 0x3C000000},
      {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
      {"max.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
      {"max.NaN.f32 %r1, 0f7FC00000, 2.0; testp.notanumber.f32 %p0, %r1; selp.u32 %r0, 1, 0, %p0",
       1},
      {"set.ltu.u32.f32 %r0, 0f7FC00000, 2.0", 0xFFFFFFFF},
      {"set.ne.u32.f32 %r0, 0f7FC00000, 2.0", 0},
      // 3 x 683 is half way between two halves, and the tiny addend alone decides the rounding.
      {"mov.b32 %r1, 0x42004200; mov.b32 %r2, 0x61566156; mov.b32 %r3, 0x80010001;"
       "fma.rn.f16x2 %r0, %r1, %r2, %r3",
       0x68006801},
  });
}

TEST_F(Instructions, WarpWideOperationsSeeTheirMembers) {
  constexpr size_t kLane = 9;
  expectResults(
      {
          {"shfl.sync.down.b32 %r0, %thread, 3, 31, -1", 12},
          {"shfl.sync.up.b32 %r0, %thread, 2, 0x1800, -1", 9},
          {"shfl.sync.up.b32 %r1|%p0, %thread, 2, 0x1800, -1; selp.u32 %r0, 1, 0, %p0", 0},
          {"shfl.sync.bfly.b32 %r0, %thread, 16, 31, -1", 25},
          {"shfl.sync.idx.b32 %r0, %thread, 3, 0x181F, -1", 11},
          {"setp.lt.u32 %p0, %thread, 4; vote.sync.ballot.b32 %r0, !%p0, -1", 0xFFFFFFF0},
          {"setp.gt.u32 %p0, %thread, 99; vote.sync.uni.pred %p1, %p0, -1; selp.u32 %r0, 1, 0, %p1",
           1},
          {"and.b32 %r1, %thread, 3; match.any.sync.b32 %r0, %r1, -1", 0x22222222},
          {"match.all.sync.b32 %r0, %thread, -1", 0},
          {"setp.lt.u32 %p0, %thread, 16; @%p0 redux.sync.add.u32 %r0, %thread, 0xFFFF", 120},
          {"sub.s32 %r1, %thread, 5; redux.sync.min.s32 %r0, %r1, -1", 0xFFFFFFFB},
          {"setp.lt.u32 %p0, %thread, 12; @%p0 activemask.b32 %r0", 0xFFF},
          {"setp.lt.u32 %p0, %thread, 12; bar.red.popc.u32 %r0, 0, %p0", 12},
      },
      kLane);
}

TEST_F(Instructions, LanesReconvergeAfterABlockPlacedOutOfLine) {
  expectResults({{R"(setp.lt.u32 %p0, %thread, 7; @%p0 bra COLD;
                     JOIN: activemask.b32 %r0; bra END;
                     COLD: mov.u32 %r0, 0; bra JOIN;
                     END: add.u32 %r0, %r0, 0)",
                  0xFFFFFFFF}});
}

TEST_F(Instructions, ABranchIntoARunOfFmasSkipsItsStartForThoseLanesOnly) {
  const std::vector<uint32_t> lanes = lanesAfter(R"(
      mov.f32 %r1, 1.0; setp.lt.u32 %p0, %thread, 4; @%p0 bra SECOND;
      fma.rn.f32 %r1, %r1, 2.0, 1.0;
      SECOND: fma.rn.f32 %r1, %r1, 10.0, 1.0; fma.rn.f32 %r1, %r1, 10.0, %r1;
      cvt.rzi.u32.f32 %r0, %r1)");
  EXPECT_EQ(lanes[3], 121);
  EXPECT_EQ(lanes[4], 341);
}

TEST_F(Instructions, AnIndexedBranchSendsEachLaneToItsTarget) {
  EXPECT_THAT(
      lanesAfter(R"(and.b32 %r1, %thread, 1; TABLE: .branchtargets EVEN, ODD; brx.idx %r1, TABLE;
                            EVEN: mov.u32 %r1, 8;
                            ODD: mov.u32 %r0, %r1)"),
      testing::AllOf(testing::Contains(8).Times(16), testing::Contains(1).Times(16)));
}

TEST_F(Instructions, ShallowMmaSumsEightProducts) {
  // A is 1 in its upper rows and 2 in its lower, B is 3, and C is 1.
  expectResults(
      {{R"(mov.b32 %r1, 0x3C003C00; mov.b32 %r2, 0x40004000; mov.b32 %r3, 0x42004200; mov.f32 %r4, 1.0;
      mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r4, %r5, %r6, %r7}, {%r1, %r2}, {%r3}, {%r4, %r4, %r4, %r4};
      cvt.rzi.u32.f32 %r5, %r5; cvt.rzi.u32.f32 %r6, %r6; mad.lo.u32 %r0, %r5, 100, %r6)",
        2549}});
}

TEST_F(Instructions, IntegerMmaTakesEachOperandsSignAndMaySaturate) {
  // Every byte of a lane's A is its number, so row 1 (lanes 4 to 7) sums to 88 in a tile. The lower
  // rows are -1 or 255. Lane 5 has columns 2 and 3 of row 1, and column 3 (lanes 12 to 15) of B is
  // -2.
  const std::string setUp = R"(mul.lo.u32 %r1, %thread, 0x01010101; mov.b32 %r2, -1;
      shr.u32 %r3, %thread, 2; setp.eq.u32 %p0, %r3, 3; selp.b32 %r3, 0xFEFEFEFE, 0x01010101, %p0;)";
  const auto result = [&](const std::string& form, const std::string& operands) {
    return static_cast<int32_t>(lanesAfter(setUp + "mma.sync.aligned." + form + " " + operands)[5]);
  };
  EXPECT_EQ(result("m8n8k16.row.col.s32.s8.s8.s32", "{%r0, %r4}, {%r1}, {%r3}, {1, 2}"), 89);
  EXPECT_EQ(result("m8n8k16.row.col.s32.s8.u8.s32", "{%r4, %r0}, {%r1}, {%r3}, {1, 2}"), 22354);
  const std::string deep = ", {%r1, %r2, %r1, %r2}, {%r3, %r3}, {0, 0, 0x7FFFFFF0, 0}";
  EXPECT_EQ(result("m16n8k32.row.col.s32.s8.s8.s32", "{%r4, %r0, %r5, %r6}" + deep), -352);
  EXPECT_EQ(result("m16n8k32.row.col.s32.s8.s8.s32", "{%r4, %r5, %r6, %r0}" + deep), 64);
  EXPECT_EQ(result("m16n8k32.row.col.satfinite.s32.u8.s8.s32", "{%r4, %r5, %r0, %r6}" + deep),
            INT32_MAX);
}

TEST_F(Instructions, AnAsynchronousCopyLandsOnlyAtItsWait) {
  const std::string twoGroups =
      R"(.shared .align 16 .b8 tile[32]; st.global.v2.u32 [%data], {0x11223344, 7};
      st.shared.u32 [tile+16], 0;
      cp.async.ca.shared.global [tile], [%data], 8, 2; cp.async.commit_group;
      cp.async.cg.shared.global [tile+16], [%data], 16; cp.async.commit_group;)";
  const auto wordAfter = [&](const std::string& wait, const std::string& address) {
    return lanesAfter(twoGroups + wait + "ld.shared.u32 %r0, " + address)[0];
  };
  EXPECT_EQ(wordAfter("", "[tile]"), 0xFFFFFFFF);
  EXPECT_EQ(wordAfter("cp.async.wait_group 1;", "[tile]"), 0x3344);
  EXPECT_EQ(wordAfter("cp.async.wait_group 1;", "[tile+4]"), 0);
  EXPECT_EQ(wordAfter("cp.async.wait_group 1;", "[tile+16]"), 0xFFFFFFFF);
  EXPECT_EQ(wordAfter("cp.async.wait_all;", "[tile+20]"), 7);
}

TEST_F(Instructions, AnAsynchronousCopyOfNoBytesReadsNothingAndFillsWithZeros) {
  expectResults({{R"(.shared .align 16 .b8 tile[16]; mov.u64 %d0, 0;
      cp.async.cg.shared.global [tile], [%d0], 16, 0; cp.async.wait_all; ld.shared.u32 %r0, [tile+12])",
                  0}});
}

TEST_F(Instructions, UnwrittenMemoryHoldsPoison) {
  expectResults({{"ld.global.u32 %r0, [%data]", 0xFFFFFFFF},
                 {".shared .b32 word; ld.shared.u32 %r0, [word]", 0xFFFFFFFF},
                 {".local .b32 word; ld.local.u32 %r0, [word]", 0xFFFFFFFF}});
}

}  // namespace
}  // namespace salicon::gpusim
