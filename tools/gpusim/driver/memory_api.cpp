// Driver calls that allocate, copy and fill memory.
#include <algorithm>
#include <cstring>

#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

uint64_t freeBytes(const Driver& driver) {
  return driver.gpu->memoryBytes -
         std::min(driver.memory.deviceBytesInUse(), driver.gpu->memoryBytes);
}

uint64_t allocate(Driver& driver, Allocation::Kind kind, size_t bytes) {
  if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
  const uint64_t address = driver.memory.allocate(kind, bytes);
  ++driver.allocationsSinceReset;
  return address;
}

/// One end of a copy is either of these.
std::byte* locate(const Driver& driver, CUdeviceptr address, size_t bytes) {
  return driver.memory.hostRange(address, bytes);
}

template <typename T>
T* locate(const Driver& /*driver*/, T* host, size_t /*bytes*/) {
  if (!host) fail(CUDA_ERROR_INVALID_VALUE, "the host pointer is null");
  return host;
}

template <typename To, typename From>
CUresult copy(const char* name, To to, From from, size_t bytes, CUstream stream = nullptr) {
  return driverCall(name, Needs::Context, [&](Driver& driver) {
    driver.checkStream(stream);
    if (bytes != 0) std::memmove(locate(driver, to, bytes), locate(driver, from, bytes), bytes);
  });
}

template <typename T>
CUresult fill(const char* name, CUdeviceptr to, T value, size_t count, CUstream stream = nullptr) {
  return driverCall(name, Needs::Context, [&](Driver& driver) {
    driver.checkStream(stream);
    if (to % sizeof(T) != 0) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is misaligned", to);
    if (count == 0) return;
    const size_t bytes = std::min(count, SIZE_MAX / sizeof(T)) * sizeof(T);
    std::fill_n(reinterpret_cast<T*>(locate(driver, to, bytes)), count, value);
  });
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    CUdeviceptr& result = required(address);
    if (bytes > freeBytes(driver)) {
      fail(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes are wanted and {} are free", bytes,
           freeBytes(driver));
    }
    result = allocate(driver, Allocation::Device, bytes);
    driver.allocatedBytes += bytes;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (address != 0) driver.memory.free(Allocation::Device, address);
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    void*& result = required(pointer);
    result = reinterpret_cast<void*>(allocate(driver, Allocation::PinnedHost, bytes));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (pointer) driver.memory.free(Allocation::PinnedHost, reinterpret_cast<uint64_t>(pointer));
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (free) *free = freeBytes(driver);
    if (total) *total = driver.gpu->memoryBytes;
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(__func__, to, from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, to, from, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, to, from, bytes, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(__func__, to, value, count);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned int value, size_t count) {
  return fill(__func__, to, value, count);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}
