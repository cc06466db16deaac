// Drives the simulator as a CUDA program would: through the driver API alone.
#pragma once

#include <cuda.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/gpusim/gpusim.h"

namespace salicon::gpusim {

/// Throws the simulator's message unless `result` is success.
void check(CUresult result);

/// Expects the code, and each of the phrases in the simulator's message.
void expectError(CUresult result, CUresult code, std::initializer_list<const char*> phrases);

/// Retains the primary context of a GPU ("" for the default one) and makes it current.
void openContext(const char* architecture, const char* hazards = "fail");

/// Runs a test with the primary context current. Releasing it frees what the test allocated.
class Simulator : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
  void switchTo(const char* architecture, const char* hazards = "fail");
};

/// For tests that look at what a mistake does, or do not mind it.
class LenientSimulator : public Simulator {
 protected:
  void SetUp() override { openContext("", "ignore"); }
};

/// A kernel argument: its only member is the device pointer.
template <typename T>
struct DeviceArray {
  explicit DeviceArray(size_t count) { check(cuMemAlloc(&address, count * sizeof(T))); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    check(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
  }

  std::vector<T> read(size_t count) const {
    std::vector<T> values(count);
    check(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
    return values;
  }

  CUdeviceptr address = 0;
};

std::string readFatbin(const std::string& name);

/// A kernel of kernels/`file`.cu.
CUfunction loadKernel(const std::string& file, const std::string& name);

/// PTX for a kernel named `test` with one pointer argument. `body` starts on line 10, and finds
/// that pointer in %data, threadIdx.x in %thread, and registers %p, %h, %r and %d (0 to 7) to use.
std::string wrapPtx(const std::string& body);
CUfunction loadPtx(const std::string& body);

struct Shape {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{32, 1, 1};
  uint32_t sharedBytes = 0;
  CUstream stream = nullptr;
};

template <typename... Arguments>
CUresult launch(CUfunction kernel, const Shape& shape, Arguments... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  return cuLaunchKernel(kernel, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
                        shape.block[1], shape.block[2], shape.sharedBytes, shape.stream, pointers,
                        nullptr);
}

}  // namespace salicon::gpusim
