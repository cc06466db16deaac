// Each check, with a fault planted for it to find.
#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

using testing::HasSubstr;

/// Runs `body` on 100 bytes of global memory.
CUresult run(const std::string& body, const Shape& shape = {}) {
  return launch(loadPtx(body), shape, DeviceArray(std::vector<char>(100)));
}

CUresult load(const std::string& text) {
  CUmodule module = nullptr;
  return cuModuleLoadData(&module, text.c_str());
}

using Faults = Simulator;

TEST_F(Faults, AStorePastTheEndNamesItsPlaceAndTheAllocation) {
  expectError(
      run("mad.wide.u32 %d0, %thread, 4, %data;\nst.global.u32 [%d0], 0;", {.grid = {9, 1, 1}}),
      CUDA_ERROR_ILLEGAL_ADDRESS,
      {"out-of-bounds global write of 4 bytes", "offset 100 of the 100-byte allocation",
       "kernel 'test', PTX line 11, block (0, 0, 0), thread (25, 0, 0)"});
}

TEST_F(Faults, GlobalAccessesAreCheckedAtBothEndsAndInAllSixtyFourBits) {
  expectError(run("ld.global.u32 %r0, [%data+-4];"), CUDA_ERROR_ILLEGAL_ADDRESS, {"offset -4 "});
  expectError(run("ld.global.u64 %d0, [%data+96];"), CUDA_ERROR_ILLEGAL_ADDRESS, {"offset 96 "});
  expectError(
      run("cvt.u64.u32 %d0, %thread; mad.lo.u64 %d0, %d0, 0x100000000, %data; ld.u8 %r0, [%d0];"),
      CUDA_ERROR_ILLEGAL_ADDRESS, {"offset 4294967296 ", "thread (1, 0, 0)"});
  expectError(run("red.global.add.u32 [%data+100], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS, {"atomic"});
}

TEST_F(Faults, ALaneThatIsSwitchedOffCannotFault) {
  EXPECT_EQ(run("mad.wide.u32 %d0, %thread, 4, %data; setp.lt.u32 %p0, %thread, 25;"
                "@%p0 ld.global.u32 %r0, [%d0];"),
            CUDA_SUCCESS);
}

TEST_F(Faults, FreedMemoryAndHostPointersAreOutOfBounds) {
  CUfunction kernel = loadPtx("ld.global.u32 %r0, [%data];");
  const DeviceArray<int> freed(4);
  check(cuMemFree(freed.address));
  expectError(launch(kernel, {}, freed), CUDA_ERROR_ILLEGAL_ADDRESS, {"freed 16-byte allocation"});
  int onHost = 0;
  expectError(launch(kernel, {}, &onHost), CUDA_ERROR_ILLEGAL_ADDRESS, {"host pointer"});
  expectError(cuMemFree(freed.address), CUDA_ERROR_INVALID_VALUE, {"freed"});
}

TEST_F(Faults, SharedLocalAndParameterAccessesAreBounded) {
  expectError(run(".shared .b32 tile[4]; ld.shared.u32 %r0, [tile+16];"),
              CUDA_ERROR_ILLEGAL_ADDRESS, {"offset 16 of 16 bytes of shared memory"});
  expectError(run("st.shared.u32 [dynamic+64], 0;", {.sharedBytes = 64}),
              CUDA_ERROR_ILLEGAL_ADDRESS, {"shared write"});
  expectError(run(".local .b32 word; cvta.local.u64 %d0, word; st.u32 [%d0+4], 0;"),
              CUDA_ERROR_ILLEGAL_ADDRESS, {"offset 4 of 4 bytes of local memory"});
  expectError(run("ld.param.u32 %r0, [data+8];"), CUDA_ERROR_ILLEGAL_ADDRESS, {"parameter read"});
  expectError(run("cp.async.cg.shared.global [dynamic], [%data+96], 16;", {.sharedBytes = 16}),
              CUDA_ERROR_ILLEGAL_ADDRESS, {"global read of 16 bytes"});
}

TEST_F(Faults, AnAccessMustBeAlignedToItsWholeSize) {
  for (const char* body :
       {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%data+8];", "st.shared.u16 [dynamic+1], 0;",
        ".local .b64 pair[2]; ld.local.u64 %d0, [pair+4];", "ld.param.u32 %r0, [data+2];",
        "cp.async.cg.shared.global [dynamic+8], [%data], 16;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [dynamic+8];"}) {
    SCOPED_TRACE(body);
    expectError(run(body, {.sharedBytes = 64}), CUDA_ERROR_MISALIGNED_ADDRESS, {"misaligned"});
  }
}

TEST_F(Faults, ThreadsThatCanNeverMeetAreADeadlock) {
  expectError(run("setp.lt.u32 %p0, %thread, 32; @%p0 bar.sync 0; @!%p0 bar.sync 1;",
                  {.block = {64, 1, 1}}),
              CUDA_ERROR_LAUNCH_FAILED, {"deadlock"});
  expectError(
      run("setp.lt.u32 %p0, %thread, 8; @%p0 shfl.sync.idx.b32 %r0, 0, 0, 31, -1; bar.sync 0;"),
      CUDA_ERROR_LAUNCH_FAILED, {"deadlock", "0xffffff00"});
}

TEST_F(Faults, AMatrixInstructionNeedsAWholeWarp) {
  expectError(run("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [dynamic];",
                  {.block = {16, 1, 1}, .sharedBytes = 16}),
              CUDA_ERROR_ILLEGAL_INSTRUCTION, {"all 32 lanes"});
}

TEST_F(Faults, ATrapStopsTheKernel) {
  expectError(run("trap;"), CUDA_ERROR_LAUNCH_FAILED, {"trap"});
}

TEST_F(Faults, LaunchLimitsAreEnforced) {
  expectError(run("", {.block = {33, 32, 1}}), CUDA_ERROR_INVALID_VALUE, {"1056 threads"});
  expectError(run("", {.block = {1, 1, 65}}), CUDA_ERROR_INVALID_VALUE, {"blockDim.z = 65"});
  expectError(run("", {.grid = {1, 65536, 1}}), CUDA_ERROR_INVALID_VALUE, {"gridDim.y = 65536"});
  expectError(run("", {.grid = {0, 1, 1}}), CUDA_ERROR_INVALID_VALUE, {"gridDim.x = 0"});
}

TEST_F(Faults, SharedMemoryAbove48KilobytesNeedsAnOptInThatFitsTheGpu) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  constexpr Shape kLarge{.sharedBytes = 100 * 1024};
  CUfunction kernel = loadPtx("st.shared.u8 [dynamic+102399], 0;");
  expectError(launch(kernel, kLarge, nullptr), CUDA_ERROR_INVALID_VALUE, {"its limit is 49152"});
  check(cuFuncSetAttribute(kernel, kLimit, kLarge.sharedBytes));
  EXPECT_EQ(launch(kernel, kLarge, nullptr), CUDA_SUCCESS);

  switchTo("sm_86");
  expectError(cuFuncSetAttribute(loadPtx(""), kLimit, kLarge.sharedBytes), CUDA_ERROR_INVALID_VALUE,
              {"an sm_86 can give it 101376"});
  expectError(load(wrapPtx(".shared .b8 tile[49153]; st.shared.u8 [tile], 0;")),
              CUDA_ERROR_INVALID_PTX, {"static shared memory"});
}

TEST_F(Faults, EachGpuHasItsOwnLimitOnSharedMemory) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  std::string text = wrapPtx("");
  text.replace(text.find("sm_80"), 5, "sm_75");
  for (const auto& [gpu, kibibytes] : {std::pair{"sm_75", 64},
                                       {"sm_80", 163},
                                       {"sm_86", 99},
                                       {"sm_89", 99},
                                       {"sm_90", 227},
                                       {"sm_100", 227},
                                       {"sm_120", 99}}) {
    SCOPED_TRACE(gpu);
    switchTo(gpu);
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    check(cuModuleLoadData(&module, text.c_str()));
    check(cuModuleGetFunction(&kernel, module, "test"));
    EXPECT_EQ(cuFuncSetAttribute(kernel, kLimit, kibibytes * 1024), CUDA_SUCCESS);
    EXPECT_EQ(cuFuncSetAttribute(kernel, kLimit, kibibytes * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_F(Faults, WhatIsNotImplementedIsRefusedByNameAtLoad) {
  expectError(load(wrapPtx("tcgen05.fence::before_thread_sync;")), CUDA_ERROR_INVALID_PTX,
              {"'tcgen05.fence::before_thread_sync'", "kernel 'test', PTX line 10"});
  expectError(load(wrapPtx("prmt.b32.f4e %r0, 1, 2, 3;")), CUDA_ERROR_INVALID_PTX, {"'.f4e'"});
  expectError(load(wrapPtx("mov.u32 %r0, %clock;")), CUDA_ERROR_INVALID_PTX, {"'%clock'"});
}

TEST_F(Faults, TextThatIsCutShortAnywhereIsRefusedOrHoldsNoKernel) {
  const std::string text = wrapPtx("/* a */ @!%p0 ld.global.v2.u32 {%r0, %r1}, [%data+-8];");
  testing::internal::CaptureStderr();
  for (size_t length = 0; length < text.rfind('}'); ++length) {
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    CUresult result = cuModuleLoadData(&module, text.substr(0, length).c_str());
    if (result == CUDA_SUCCESS) result = cuModuleGetFunction(&kernel, module, "test");
    EXPECT_THAT(result, testing::AnyOf(CUDA_ERROR_INVALID_PTX, CUDA_ERROR_NOT_FOUND)) << length;
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("found the end of the text"));
}

TEST_F(Faults, ACopyMustStayInsideItsAllocation) {
  const DeviceArray<char> small(8);
  const std::array<char, 9> bytes{};
  expectError(cuMemcpyHtoD(small.address, bytes.data(), bytes.size()), CUDA_ERROR_INVALID_VALUE,
              {"cuMemcpyHtoD", "9 bytes", "8-byte allocation"});
  expectError(cuMemsetD32(small.address + 4, 0, 2), CUDA_ERROR_INVALID_VALUE, {"offset 4"});
}

}  // namespace
}  // namespace salicon::gpusim
