// Driver calls that allocate, copy and fill memory.
#include <algorithm>
#include <cstring>

#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

uint64_t freeBytes(const Driver& driver) {
  return driver.memoryBytes - std::min(driver.memory.deviceBytesInUse(), driver.memoryBytes);
}

uint64_t allocate(Driver& driver, Allocation::Kind kind, size_t bytes) {
  if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
  driver.checkSafeDuringCaptures();
  const uint64_t address = driver.memory.allocate(kind, bytes);
  ++driver.activity.allocations;
  return address;
}

void release(Driver& driver, Allocation::Kind kind, uint64_t address) {
  if (address == 0) return;
  driver.checkSafeDuringCaptures();
  driver.memory.free(kind, address);
  driver.waitOnHost(driver.streams.progressOfAll());
}

/// The memory that a copy or a fill reaches, and what it finds wrong there.
class Transfer {
 public:
  Transfer(Driver& driver, size_t bytes) : driver_(driver), bytes_(bytes) {}

  /// Each end is either a device address or a host pointer.
  std::byte* reach(CUdeviceptr address, bool writes) {
    const Allocation& allocation = driver_.memory.holderOf(address, bytes_);
    const uint64_t offset = address - allocation.address;
    touched_.push_back({{address, address + bytes_}, writes});
    if (writes) {
      allocation.written.set(offset, bytes_, true);
    } else if (!allocation.written.all(offset, bytes_)) {
      while (allocation.written.all(address - allocation.address, 1)) ++address;
      hazard_.emplace(CUDA_ERROR_LAUNCH_FAILED, "unwritten memory: a copy reads the byte " +
                                                    driver_.memory.describe(address));
    }
    return allocation.storage.get() + offset;
  }

  template <typename T>
  static T* reach(T* host, bool /*writes*/) {
    if (!host) fail(CUDA_ERROR_INVALID_VALUE, "the host pointer is null");
    return host;
  }

  void finish(CUstream stream, const char* name) {
    driver_.account(stream, name, touched_, hazard_, driver_.activity.transferHazards);
  }

 private:
  Driver& driver_;
  size_t bytes_;
  std::vector<Touch> touched_;
  std::optional<Error> hazard_;
};

/// Null unless the address is in live device or pinned memory.
const Allocation* findAllocation(const Driver& driver, uint64_t address) {
  const Allocation* allocation = driver.memory.nearest(address);
  return allocation && allocation->holds(address, 1) ? allocation : nullptr;
}

template <typename T>
void setAttribute(void* result, T value) {
  required(static_cast<T*>(result)) = value;
}

/// Every attribute of an address that the driver does not know is 0.
void describePointer(const Driver& driver, uint64_t address, CUpointer_attribute attribute,
                     void* result) {
  const Allocation* allocation = findAllocation(driver, address);
  const bool isPinned = allocation && allocation->kind == Allocation::PinnedHost;
  const bool isForeign = allocation && driver.allocationsOfAnotherGpu.contains(allocation->address);
  const unsigned type = isPinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return setAttribute<unsigned>(result, allocation ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return setAttribute<int>(result, isForeign ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return setAttribute<CUdeviceptr>(result, allocation && !isForeign ? address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return setAttribute<CUdeviceptr>(result, allocation ? allocation->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return setAttribute<size_t>(result, allocation ? allocation->bytes : 0);
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "pointer attribute {} is not simulated",
           static_cast<int>(attribute));
  }
}

/// For either end of a copy.
template <typename End>
bool isPageable(const Driver& driver, End end) {
  if constexpr (std::is_pointer_v<End>) {
    return !findAllocation(driver, reinterpret_cast<uint64_t>(end));
  }
  return false;
}

/// A driver may end an asynchronous copy to pageable memory at once, and need not. So the bytes
/// that have just been copied give way to poison until the host waits for them.
void holdBack(Driver& driver, CUstream stream, void* host, size_t bytes) {
  if (!driver.findsHazards() || !isPageable(driver, host)) return;
  auto* to = static_cast<std::byte*>(host);
  driver.arrivals.push_back({driver.streams.progressOf(stream), to, {to, to + bytes}});
  std::memset(to, kPoison, bytes);
}

/// With no stream it is on the default one, and the host waits if it is to get the bytes.
template <typename To, typename From>
CUresult copy(const char* name, To to, From from, size_t bytes,
              std::optional<CUstream> stream = std::nullopt) {
  return driverCall(name, Needs::Context, [&](Driver& driver) {
    driver.submit(stream.value_or(nullptr), CU_GRAPH_NODE_TYPE_MEMCPY,
                  [=](Driver& device, CUstream carrier) {
                    if (bytes == 0) return;
                    if (isPageable(device, to) || isPageable(device, from))
                      ++device.activity.pageableCopies;
                    Transfer transfer(device, bytes);
                    const void* source = transfer.reach(from, false);
                    std::memmove(transfer.reach(to, true), source, bytes);
                    transfer.finish(carrier, name);
                    if constexpr (std::is_pointer_v<To>) holdBack(device, carrier, to, bytes);
                  });
    if (!stream && std::is_pointer_v<To>) driver.waitOnHost(driver.streams.progressOf(nullptr));
  });
}

template <typename T>
CUresult fill(const char* name, CUdeviceptr to, T value, size_t count, CUstream stream = nullptr) {
  return driverCall(name, Needs::Context, [&](Driver& driver) {
    if (to % sizeof(T) != 0) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is misaligned", to);
    driver.submit(stream, CU_GRAPH_NODE_TYPE_MEMSET, [=](Driver& device, CUstream carrier) {
      if (count == 0) return;
      Transfer transfer(device, std::min(count, SIZE_MAX / sizeof(T)) * sizeof(T));
      std::fill_n(reinterpret_cast<T*>(transfer.reach(to, true)), count, value);
      transfer.finish(carrier, name);
    });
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
  return driverCall(__func__, Needs::Context,
                    [&](Driver& driver) { release(driver, Allocation::Device, address); });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    void*& result = required(pointer);
    result = reinterpret_cast<void*>(allocate(driver, Allocation::PinnedHost, bytes));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    release(driver, Allocation::PinnedHost, reinterpret_cast<uint64_t>(pointer));
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (free) *free = freeBytes(driver);
    if (total) *total = driver.memoryBytes;
  });
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return driverCall(__func__, Needs::Init, [&](Driver& driver) {
    for (unsigned int index = 0; index < count; ++index) {
      describePointer(driver, address, (&required(attributes))[index], (&required(data))[index]);
    }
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
