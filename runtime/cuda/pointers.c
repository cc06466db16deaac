// What the driver knows of the caller's addresses.
#include "runtime/cuda/pointers.h"

#include <inttypes.h>

#include "runtime/core/status.h"

/// All zeros for an address that the driver does not know.
typedef struct Attributes {
  unsigned type;
  int gpu;
  /// The address by which this GPU's kernels reach it, if they can.
  CUdeviceptr reached;
  /// The allocation, or the range that was reserved for several.
  CUdeviceptr start;
  size_t bytes;
} Attributes;

static CUresult query(const Device* device, const void* address, Attributes* found) {
  *found = (Attributes){0};
  CUpointer_attribute names[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* results[] = {&found->type, &found->gpu, &found->reached, &found->start, &found->bytes};
  return device->driver.cuPointerGetAttributes(sizeof names / sizeof *names, names, results,
                                               toDevicePointer(address));
}

static uint64_t bytesFrom(const void* address, const Attributes* found) {
  return found->start + found->bytes - toDevicePointer(address);
}

CUresult isPinned(const Device* device, const void* host, uint64_t bytes, bool* pinned) {
  Attributes found;
  TRY_DRIVER(query(device, host, &found));
  *pinned = found.type == CU_MEMORYTYPE_HOST && bytes <= bytesFrom(host, &found);
  return CUDA_SUCCESS;
}

/// Some GPUs can address any of the host's memory. An unknown address is refused there too, since
/// it may as well be device memory that has been freed.
salicon_status deviceCheckTensor(Device* device, const void* memory, uint64_t bytes,
                                 const char* role, const char* name, salicon_message* why) {
  Attributes found;
  TRY(driverCheck(&device->driver, query(device, memory, &found), "querying a tensor's address",
                  why));
  if (found.type == 0) {
    return fail(why, SALICON_INVALID_ARGUMENT,
                "%s '%s' is said to be in device memory, and the driver does not know its address",
                role, name);
  }
  if (found.type == CU_MEMORYTYPE_DEVICE && found.gpu != device->ordinal && found.reached == 0) {
    return fail(why, SALICON_INVALID_ARGUMENT, "%s '%s' is on GPU %d, and the model on %d", role,
                name, found.gpu, device->ordinal);
  }
  if (found.bytes == 0 || bytes <= bytesFrom(memory, &found)) return SALICON_OK;
  return fail(why, SALICON_BUFFER_TOO_SMALL,
              "%s '%s' needs %" PRIu64 " bytes, and its allocation ends after %" PRIu64, role, name,
              bytes, bytesFrom(memory, &found));
}
