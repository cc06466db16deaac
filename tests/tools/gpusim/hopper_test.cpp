// What Hopper's instructions compute and count. CUTLASS's and Triton's kernels, in the slow suite,
// are the evidence for the layouts.
#include "tests/tools/gpusim/hopper.h"

#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <bit>
#include <nlohmann/json.hpp>
#include <numeric>

namespace salicon::gpusim {
namespace {

using testing::Each;
using testing::ElementsAre;
using Words = std::vector<uint32_t>;

/// Word n holds n + 1, so that no element looks like the fill.
DeviceArray<uint32_t> numberedWords(size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 1);
  return DeviceArray(words);
}

nlohmann::json hopperCounters() { return nlohmann::json::parse(gpusim_counters_json()); }

/// The first words of shared memory after one thread has run `copy`, which signals [8192].
Words sharedAfter(const std::string& copy, const CUtensorMap& map, size_t words) {
  const DeviceArray<uint32_t> result(words);
  const std::string bytes = std::to_string(4 * words);
  check(
      runOnHopper("mbarrier.init.shared.b64 [8192], 1; prefetch.tensormap [%map];"
                  "mbarrier.arrive.expect_tx.shared.b64 _, [8192], " +
                      bytes + ";" + copy + waitFor(8192, "0") +
                      "cp.async.bulk.global.shared::cta.bulk_group [%data], [0], " + bytes +
                      "; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
                  {.threads = 1}, result.address, map));
  return result.read(words);
}

std::string loadBox(const std::string& form, const std::string& at, const std::string& more = "") {
  return "cp.async.bulk.tensor." + form +
         ".shared::cluster.global.mbarrier::complete_tx::bytes [0], [%map, {" + at + "}], [8192]" +
         more + ";";
}

TEST_F(Hopper, SpecificPtxLoadsOnlyOnItsOwnArchitecture) {
  switchTo("sm_100");
  CUmodule module = nullptr;
  expectError(cuModuleLoadData(&module, wrapHopperPtx("").c_str()), CUDA_ERROR_INVALID_PTX,
              {"for sm_90a", "an sm_100"});
}

TEST_F(Hopper, ATensorMapThatBreaksARuleIsRefused) {
  const CUdeviceptr address = numberedWords(64).address;
  const auto expectRefused = [](const TiledMap& tiled, CUdeviceptr at, const char* phrase) {
    CUtensorMap map;
    expectError(tiled.encode(at, map), CUDA_ERROR_INVALID_VALUE, {phrase});
  };
  expectRefused({{8, 8}, {32}, {4, 4}}, address + 8, "globalAddress");
  expectRefused({{8, 0}, {32}, {4, 4}}, address, "globalDim[1] is 0");
  expectRefused({{8, 8}, {40}, {4, 4}}, address, "globalStrides[0] is 40");
  expectRefused({{8, 8}, {32}, {4, 257}}, address, "boxDim[1] is 257");
  expectRefused({{8, 8}, {32}, {3, 4}}, address, "row of the box is 12");
  expectRefused({{8, 8}, {32}, {4, 4}, {1, 9}}, address, "elementStrides[1] is 9");
  expectRefused(
      {.extents = {8, 8}, .strides = {32}, .box = {12, 4}, .swizzle = CU_TENSOR_MAP_SWIZZLE_32B},
      address, "row of the box is 48");
  expectRefused({{4, 1, 1, 1, 1, 1}, {16, 16, 16, 16, 16}, {4, 1, 1, 1, 1, 1}}, address,
                "tensorRank is 6");
}

TEST_F(Hopper, ABoxIsFilledWithZerosOutsideItsTensor) {
  const CUtensorMap map = TiledMap{{6, 2}, {32}, {4, 3}}.over(numberedWords(14).address);
  EXPECT_THAT(sharedAfter(loadBox("2d", "4, -1"), map, 12),
              ElementsAre(0, 0, 0, 0, 5, 6, 0, 0, 13, 14, 0, 0));
  expectError(runOnHopper(loadBox("2d", "1, 0"), {.threads = 1}, 0, map),
              CUDA_ERROR_ILLEGAL_INSTRUCTION, {"not a multiple of 16 bytes"});
}

TEST_F(Hopper, ABoxFollowsStridesInAnyOrderAndSkipsByItsTraversalStrides) {
  const CUtensorMap map =
      TiledMap{{4, 2, 4}, {64, 16}, {4, 2, 3}, {1, 1, 2}}.over(numberedWords(32).address);
  EXPECT_THAT(sharedAfter(loadBox("3d", "0, 0, 1"), map, 16),
              ElementsAre(5, 6, 7, 8, 21, 22, 23, 24, 13, 14, 15, 16, 29, 30, 31, 32));
}

TEST_F(Hopper, ASwizzleMovesChunksByTheirLineOf128Bytes) {
  const CUdeviceptr address = numberedWords(256).address;
  for (const auto swizzle :
       {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B}) {
    const uint32_t chunks = 1 << swizzle;
    const TiledMap tiled{.extents = {4 * chunks, 64 / chunks},
                         .strides = {16 * chunks},
                         .box = {4 * chunks, 64 / chunks},
                         .swizzle = swizzle};
    const Words shared = sharedAfter(loadBox("2d", "0, 0"), tiled.over(address), 256);
    for (uint32_t chunk = 0; chunk < 64; ++chunk) {
      ASSERT_EQ(shared[4 * (chunk ^ (chunk / 8 % chunks))], 4 * chunk + 1);
    }
  }
}

TEST_F(Hopper, ATensorFloatMapRoundsToTheNearest) {
  const DeviceArray source(Words{0x3F800FFF, 0x3F801001, 0xBF801FFF, 0x7F800000});
  const TiledMap tiled{.extents = {4}, .box = {4}, .type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  EXPECT_THAT(sharedAfter(loadBox("1d", "0"), tiled.over(source.address), 4),
              ElementsAre(0x3F800000, 0x3F802000, 0xBF802000, 0x7F800000));
}

TEST_F(Hopper, AnIm2colCopyWalksItsBoundingBoxFromImageToImage) {
  // Two images of 3 x 3 pixels, under a 3 x 3 filter with a padding of 1 and a stride of 2.
  const cuuint64_t extents[] = {4, 3, 3, 2};
  const cuuint64_t strides[] = {16, 48, 144};
  const cuuint32_t steps[] = {1, 2, 2, 1};
  const int corner[] = {-1, -1};
  CUtensorMap map;
  check(cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 4,
                                reinterpret_cast<void*>(numberedWords(72).address), extents,
                                strides, corner, corner, 4, 8, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  const Words shared = sharedAfter(loadBox("4d.im2col", "0, 1, -1, 0", ", {0, 1}"), map, 32);
  Words pixels;  // From 1, and 0 for the fill.
  for (size_t row = 0; row < 8; ++row) pixels.push_back(shared[4 * row + 3] / 4);
  EXPECT_THAT(pixels, ElementsAre(2, 0, 8, 0, 11, 0, 17, 0));
}

TEST_F(Hopper, AMulticastReachesEachBlockAndIsReadOnce) {
  const CUtensorMap map = TiledMap{{32}, {}, {32}}.over(numberedWords(32).address);
  const DeviceArray<uint32_t> result(4);
  gpusim_reset_counters();
  check(runOnHopper(R"(mbarrier.init.shared.b64 [8192], 1;
      mbarrier.arrive.expect_tx.shared.b64 _, [8192], 128;
      barrier.cluster.arrive; barrier.cluster.wait; setp.eq.u32 %p0, %rank, 1; @%p0 )" +
                        loadBox("1d.multicast::cluster", "0", ", 3") + waitFor(8192, "0") + R"(
      mov.u32 %r0, %ctaid.x; shl.b32 %r1, %r0, 2; ld.shared.u32 %r1, [%r1];
      mad.wide.u32 %d0, %r0, 4, %data; st.global.u32 [%d0], %r1;)",
                    {1, 4, kClusterOfTwo}, result.address, map));
  EXPECT_THAT(result.read(4), ElementsAre(1, 2, 3, 4));
  const nlohmann::json counters = hopperCounters();
  EXPECT_EQ(counters["blocks"], 4);
  EXPECT_EQ(counters["global_bytes_requested"], 2 * 128 + 4 * 4);
  EXPECT_EQ(counters["distinct_bytes_read"], 128);
  EXPECT_EQ(counters["distinct_bytes_written"], 32);
  expectError(runOnHopper("", {1, 3, kClusterOfTwo}, 0), CUDA_ERROR_INVALID_CLUSTER_SIZE,
              {"gridDim.x = 3"});
}

/// Multiplies A (64 x 16) by B (16 x 24), whose elements lie where the two functions put them.
void expectWarpgroupProduct(uint64_t descriptorOfA, uint64_t descriptorOfB, const char* transposes,
                            auto offsetInA, auto offsetInB) {
  constexpr uint32_t kStartOfB = 4096;
  const auto a = [](uint32_t m, uint32_t k) { return static_cast<float>((m * 5 + k * 3) % 11); };
  const auto b = [](uint32_t k, uint32_t n) { return static_cast<float>((k * 7 + n) % 13); };
  std::vector<__half> image(kStartOfB, __half(0.0F));
  for (uint32_t k = 0; k < 16; ++k) {
    for (uint32_t m = 0; m < 64; ++m) image[offsetInA(m, k) / 2] = a(m, k);
    for (uint32_t n = 0; n < 24; ++n) image[(kStartOfB + offsetInB(n, k)) / 2] = b(k, n);
  }
  const DeviceArray data(image);
  const auto multiply = [&](const char* scales) {
    return "wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 "
           "{%a0, %a1, %a2, %a3, %a4, %a5, %a6, %a7, %a8, %a9, %a10, %a11}, " +
           std::to_string(descriptorOfA) + ", " + std::to_string(descriptorOfB + kStartOfB / 16) +
           scales + transposes;
  };
  gpusim_reset_counters();
  check(runOnHopper(R"(@!%first bra ready; mbarrier.init.shared.b64 [8192], 1;
      mbarrier.arrive.expect_tx.shared.b64 _, [8192], 8192;
      cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [0], [%data], 8192, [8192];
      ready: bar.sync 0;)" +
                        waitFor(8192, "0") + "wgmma.fence.sync.aligned;" +
                        multiply(", 0, -1, 1, ") + multiply(", 1, 1, -1, ") + R"(
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
      mad.wide.u32 %d0, %thread, 48, %data; st.global.v4.b32 [%d0], {%a0, %a1, %a2, %a3};
      st.global.v4.b32 [%d0+16], {%a4, %a5, %a6, %a7};
      st.global.v4.b32 [%d0+32], {%a8, %a9, %a10, %a11};)",
                    {.threads = 128}, data.address));
  const nlohmann::json counters = hopperCounters();
  EXPECT_EQ(counters["warpgroup_flops"], 2 * 2 * 64 * 24 * 16);
  EXPECT_EQ(counters["busiest_block_tensor_core_flops"], counters["warpgroup_flops"]);
  EXPECT_EQ(counters["shared_wavefronts"], 1 + 8192 / 128 + 2 * (64 + 24) * 32 / 128);

  std::vector<float> fragments(128 * 12);
  check(cuMemcpyDtoH(fragments.data(), data.address, fragments.size() * sizeof(float)));
  for (uint32_t index = 0; index < fragments.size(); ++index) {
    const uint32_t thread = index / 12;
    const uint32_t slot = index % 12;
    const uint32_t m = thread / 32 * 16 + thread % 32 / 4 + slot / 2 % 2 * 8;
    const uint32_t n = slot / 4 * 8 + thread % 4 * 2 + slot % 2;
    float sum = 0;
    for (uint32_t k = 0; k < 16; ++k) sum += a(m, k) * b(k, n);
    ASSERT_EQ(fragments[index], -2 * sum) << "at row " << m << ", column " << n;
  }
}

constexpr uint64_t descriptor(uint64_t leadingBytes, uint64_t strideBytes, uint64_t mode) {
  return leadingBytes / 16 << 16 | strideBytes / 16 << 32 | mode << 62;
}

TEST_F(Hopper, AWarpgroupMultipliesKMajorAndMnMajorOperands) {
  const auto kMajor = [](uint32_t row, uint32_t k) {
    return row / 8 * 256 + k / 8 * 128 + row % 8 * 16 + k % 8 * 2;
  };
  const auto mnMajor = [](uint32_t row, uint32_t k) {
    return row / 8 * 256 + k / 8 * 128 + k % 8 * 16 + row % 8 * 2;
  };
  const auto kMajorIn32 = [](uint32_t row, uint32_t k) {
    return row * 32 + (k ^ row / 4 % 2 * 8) * 2;
  };
  const auto mnMajorIn128 = [](uint32_t row, uint32_t k) {
    return k * 128 + (row ^ k % 8 * 8) * 2;
  };
  const uint64_t plain = descriptor(128, 256, 0);
  expectWarpgroupProduct(plain, plain, "0, 1;", kMajor, mnMajor);
  expectWarpgroupProduct(descriptor(0, 1024, 1), descriptor(0, 256, 3), "1, 0;", mnMajorIn128,
                         kMajorIn32);
}

TEST_F(Hopper, StoreMatrixUndoesLoadMatrix) {
  const DeviceArray data = numberedWords(128);
  check(runOnHopper(R"(mad.wide.u32 %d0, %thread, 16, %data; shl.b32 %r4, %thread, 4;
      ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];
      stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%r4], {%r0, %r1, %r2, %r3};
      ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%r3, %r2, %r1, %r0}, [%r4];
      st.global.v4.b32 [%d0], {%r0, %r1, %r2, %r3};)",
                    {}, data.address));
  const Words words = data.read(128);
  for (uint32_t index = 0; index < words.size(); ++index) ASSERT_EQ(words[index], (index ^ 3) + 1);
}

TEST_F(Hopper, Float8ConversionsEqualTheToolkits) {
  // Every fp16 number, which takes in every tie and both ends of both formats.
  constexpr uint32_t kCount = 1 << 16;
  const DeviceArray<std::array<uint16_t, 4>> data(kCount);
  check(runOnHopper(R"(mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 1024, %thread;
      cvt.u16.u32 %h0, %r0; cvt.f32.f16 %r1, %h0; mad.wide.u32 %d0, %r0, 8, %data;
      cvt.rn.satfinite.e4m3x2.f32 %h1, 0f00000000, %r1; cvt.rn.satfinite.e5m2x2.f16x2 %h2, %r0;
      cvt.rn.f16x2.e4m3x2 %r2, %h0; cvt.rn.f16x2.e5m2x2 %r3, %h0; shr.u32 %r3, %r3, 16;
      st.global.v4.b16 [%d0], {%h1, %h2, %r2, %r3};)",
                    {1024, kCount / 1024}, data.address));
  const auto results = data.read(kCount);
  for (uint32_t bits = 0; bits < kCount; ++bits) {
    const __half_raw half{static_cast<uint16_t>(bits)};
    const std::array<uint16_t, 4> expected{__nv_cvt_halfraw_to_fp8(half, __NV_SATFINITE, __NV_E4M3),
                                           __nv_cvt_halfraw_to_fp8(half, __NV_SATFINITE, __NV_E5M2),
                                           __nv_cvt_fp8_to_halfraw(bits & 0xFF, __NV_E4M3).x,
                                           __nv_cvt_fp8_to_halfraw(bits >> 8, __NV_E5M2).x};
    ASSERT_EQ(results[bits], expected) << "from " << bits;
  }
}

TEST_F(Hopper, AFloat8ProductHasTheFragmentsOfAnIntegerOne) {
  // Each byte is 0 or 1, as an integer and as a float.
  Words bytes(32 * 8);
  for (uint32_t index = 0; index < bytes.size(); ++index)
    bytes[index] = index * 2654435761U >> 5 & 0x01010101;
  const DeviceArray data(bytes);
  check(runOnHopper(R"(mad.wide.u32 %d0, %thread, 32, %data;
      ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d0]; ld.global.v2.b32 {%r4, %r5}, [%d0+16];
      mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%a0, %a1, %a2, %a3}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {0, 0, 0, 0};
      mul.lo.u32 %r0, %r0, 0x38; mul.lo.u32 %r1, %r1, 0x38; mul.lo.u32 %r2, %r2, 0x38;
      mul.lo.u32 %r3, %r3, 0x38; mul.lo.u32 %r4, %r4, 0x3C; mul.lo.u32 %r5, %r5, 0x3C;
      mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32 {%a4, %a5, %a6, %a7}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {0, 0, 0, 0};
      st.global.v4.b32 [%d0], {%a0, %a1, %a2, %a3}; st.global.v4.b32 [%d0+16], {%a4, %a5, %a6, %a7};)",
                    {}, data.address));
  const Words sums = data.read(bytes.size());
  for (size_t index = 0; index < sums.size(); ++index) {
    if (index % 8 >= 4) continue;
    ASSERT_EQ(std::bit_cast<float>(sums[index + 4]), sums[index]);
  }
}

TEST_F(Hopper, OneLaneIsElected) {
  const DeviceArray data(Words{0});
  check(
      runOnHopper("elect.sync _|%p0, -1; @%p0 red.global.add.u32 [%data], 1;", {96}, data.address));
  EXPECT_THAT(data.read(1), Each(3));
}

TEST_F(Hopper, SpinningCountsNoInstructionsAndAPeekDoesNotWait) {
  // The first warp spins for the second, which arrives only after a peek that must fail.
  const auto instructions = [](const std::string& peek) {
    const DeviceArray data(Words{7});
    gpusim_reset_counters();
    check(
        runOnHopper("@%first mbarrier.init.shared.b64 [0], 32; bar.sync 0;"
                    "setp.lt.u32 %p0, %thread, 32; @%p0 bra wait;" +
                        peek +
                        "selp.u32 %r0, 1, 0, %p1; st.global.u32 [%data], %r0;"
                        "mbarrier.arrive.shared.b64 _, [0]; wait:" +
                        waitFor(0, "0"),
                    {64}, data.address));
    EXPECT_THAT(data.read(1), Each(0));
    return hopperCounters()["instructions"];
  };
  EXPECT_EQ(instructions("mbarrier.test_wait.parity.shared.b64 %p1, [0], 0;"),
            instructions("mov.pred %p1, 0;"));
}

TEST_F(Hopper, LanesOfOneWarpMayWaitForEachOther) {
  EXPECT_EQ(
      runOnHopper("@%first mbarrier.init.shared.b64 [0], 31; bar.sync 0; @!%first bra others;" +
                      waitFor(0, "0") + "exit; others: mbarrier.arrive.shared.b64 _, [0];",
                  {}, 0),
      CUDA_SUCCESS);
}

TEST_F(Hopper, ADeadlockSaysWhoWaitsForWhat) {
  expectError(
      runOnHopper(R"(@%first mbarrier.init.shared.b64 [16], 2; bar.sync 0;
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [16], 512;
      setp.lt.u32 %p0, %thread, 32; @%p0 bar.sync 3, 64;)" +
                      waitFor(16, "0"),
                  {128}, 0),
      CUDA_ERROR_LAUNCH_FAILED,
      {"deadlock", "warp 0: at PTX line 11, for barrier 3",
       "warps 1 to 3: at PTX line 11, for phase 0 of the mbarrier at offset 16, which lacks "
       "1 of 2 arrivals and 512 bytes"});
}

TEST_F(Hopper, WarpgroupsTradeRegistersWithinTheBlocksTotal) {
  const auto trade = [](const std::string& raised) {
    return runOnHopper("setp.lt.u32 %p0, %thread, 256; @%p0 setmaxnreg.inc.sync.aligned.u32 " +
                           raised + "; @!%p0 setmaxnreg.dec.sync.aligned.u32 40;",
                       {384, 1, ".maxntid 384, 1, 1 .minnctapersm 1"}, 0);
  };
  EXPECT_EQ(trade("232"), CUDA_SUCCESS);
  expectError(trade("240"), CUDA_ERROR_LAUNCH_FAILED, {"setmaxnreg", "from 168 to 240"});
}

TEST_F(Hopper, TheBusiestBlockAndSpecialFunctionsAreCounted) {
  gpusim_reset_counters();
  check(runOnHopper(R"(setp.eq.u32 %p0, %ctaid.x, 1; @!%p0 exit;
      ex2.approx.f16x2 %r0, %r1; tanh.approx.f32 %r0, %r1; @%first rcp.approx.f32 %r0, %r1;)",
                    {.blocks = 3}, 0));
  const nlohmann::json counters = hopperCounters();
  EXPECT_EQ(counters["special_function_operations"], 2 * 32 + 32 + 1);
  const int busiest = counters["busiest_block_instructions"];
  EXPECT_EQ(counters["instructions"], busiest + 2 * (busiest - 3));
}

}  // namespace
}  // namespace salicon::gpusim
