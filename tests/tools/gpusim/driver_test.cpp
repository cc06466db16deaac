#include <dlfcn.h>

#include <cstdlib>
#include <thread>
#include <utility>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

using testing::HasSubstr;

int loadedArchitecture() {
  const DeviceArray<int> result(1);
  check(launch(loadKernel("versions", "architecture"), {}, result));
  return result.read(1)[0];
}

using Driver = Simulator;

TEST_F(Driver, TheDeviceSaysThatItIsTheSimulator) {
  std::array<char, 64> name{};
  check(cuDeviceGetName(name.data(), name.size(), 0));
  EXPECT_STREQ(name.data(), "Salicon GPU simulator (sm_80)");
}

TEST_F(Driver, OnlyTheNamesThatTheHeaderUsesAreExported) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(library, nullptr);
  EXPECT_NE(dlsym(library, "cuMemAlloc_v2"), nullptr);
  EXPECT_EQ(dlsym(library, "cuMemAlloc"), nullptr);
  dlclose(library);
}

TEST_F(Driver, TheNewestPtxThatTheGpuCanRunIsLoaded) {
  EXPECT_EQ(loadedArchitecture(), 800);
  switchTo("sm_89");
  EXPECT_EQ(loadedArchitecture(), 800);
  switchTo("sm_90");
  EXPECT_EQ(loadedArchitecture(), 900);
  switchTo("sm_75");
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, readFatbin("versions").data()), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_THAT(gpusim_last_error(), HasSubstr("compute_80"));
}

TEST_F(Driver, AThreadWithNoCurrentContextIsRefused) {
  std::thread([] {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_THAT(gpusim_last_error(), HasSubstr("no current context"));
  }).join();
}

TEST_F(Driver, AllocationsComeOutOfTheGpusMemory) {
  size_t before = 0;
  size_t after = 0;
  check(cuMemGetInfo(&before, nullptr));
  const DeviceArray<char> array(1000);
  check(cuMemGetInfo(&after, nullptr));
  EXPECT_EQ(before - after, 1000);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, after + 1), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Driver, KernelsCanWritePinnedHostMemory) {
  void* pinned = nullptr;
  check(cuMemAllocHost(&pinned, sizeof(int)));
  check(launch(loadPtx("st.global.u32 [%data], 42;"), {}, pinned));
  EXPECT_EQ(*static_cast<int*>(pinned), 42);
  check(cuMemFreeHost(pinned));
}

TEST_F(Driver, AStreamCarriesWorkUntilItIsDestroyed) {
  CUstream stream = nullptr;
  CUevent event = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const DeviceArray values(std::vector{-1, -1, -1});
  check(cuCtxSynchronize());
  check(cuMemsetD32Async(values.address, 7, 1, stream));
  check(cuMemcpyDtoDAsync(values.address + 8, values.address, 4, stream));
  check(cuEventRecord(event, stream));
  check(cuEventSynchronize(event));
  EXPECT_THAT(values.read(3), testing::ElementsAre(7, -1, 7));
  check(cuEventDestroy(event));
  check(cuStreamDestroy(stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Driver, AnInjectedFailureHitsOneCallAndDoesNothing) {
  CUdeviceptr address = 0;
  gpusim_inject_failure("cuMemAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_SUCCESS);
  EXPECT_EQ(cuMemFree(std::exchange(address, 0)), CUDA_SUCCESS);
  expectError(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY, {"injected"});
  EXPECT_EQ(address, 0);
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_SUCCESS);

  gpusim_inject_failure(nullptr, 0, CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
}

TEST_F(Driver, ASettingThatIsNoNumberInRangeIsRefused) {
  for (const char* text : {"12.4", "99999999999"}) {
    setenv("SALICON_SIM_DRIVER", text, 1);
    int version = 0;
    expectError(cuDriverGetVersion(&version), CUDA_ERROR_INVALID_VALUE, {text});
  }
  unsetenv("SALICON_SIM_DRIVER");
}

TEST_F(Driver, ErrorsHaveNames) {
  const char* name = nullptr;
  check(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
}

}  // namespace
}  // namespace salicon::gpusim
