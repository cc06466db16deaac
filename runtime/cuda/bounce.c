#include "runtime/cuda/bounce.h"

#include <stdlib.h>
#include <string.h>

enum { kMostBytes = 4 << 20, kRunsInFlight = 256 };

/// What is left of one transfer. Once it has started, only its host functions use it.
typedef struct Cursor {
  const Bounce* bounce;
  char* host;
  uint64_t left;
  bool toHost;
} Cursor;

struct Bounce {
  const Driver* driver;
  void* pinned;
  uint64_t bytes;
  size_t used;
  size_t capacity;
  Cursor cursors[];
};

static uint64_t least(uint64_t lhs, uint64_t rhs) { return lhs < rhs ? lhs : rhs; }

CUresult bounceCreate(const Device* device, Bounce** result) {
  *result = NULL;
  if (device->plan->info.staging_bytes == 0) return CUDA_SUCCESS;
  const size_t capacity = kRunsInFlight * device->plan->maxPorts;
  Bounce* bounce = calloc(1, sizeof(Bounce) + capacity * sizeof(Cursor));
  if (!bounce) return CUDA_ERROR_OUT_OF_MEMORY;
  *result = bounce;
  bounce->driver = &device->driver;
  bounce->bytes = least(device->plan->info.staging_bytes, kMostBytes);
  bounce->capacity = capacity;
  return bounce->driver->cuMemAllocHost(&bounce->pinned, bounce->bytes);
}

void bounceDestroy(Bounce* bounce) {
  if (bounce->pinned) bounce->driver->cuMemFreeHost(bounce->pinned);
  free(bounce);
}

/// Runs on a thread of the driver's.
static void copyPiece(void* data) {
  Cursor* cursor = data;
  void* pinned = cursor->bounce->pinned;
  const uint64_t bytes = least(cursor->left, cursor->bounce->bytes);
  memcpy(cursor->toHost ? cursor->host : pinned, cursor->toHost ? pinned : cursor->host, bytes);
  cursor->host += bytes;
  cursor->left -= bytes;
}

CUresult bounceTransfer(Bounce* bounce, const Transfer* transfer, CUstream stream) {
  const Driver* driver = bounce->driver;
  if (bounce->used == bounce->capacity) {
    TRY_DRIVER(driver->cuStreamSynchronize(stream));
    bounceRewind(bounce);
  }
  Cursor* cursor = &bounce->cursors[bounce->used++];
  *cursor = (Cursor){bounce, transfer->host, transfer->bytes, transfer->toHost};
  for (uint64_t done = 0; done < transfer->bytes; done += bounce->bytes) {
    const CUdeviceptr piece = toDevicePointer(transfer->memory) + done;
    const uint64_t bytes = least(transfer->bytes - done, bounce->bytes);
    if (transfer->toHost) {
      TRY_DRIVER(driver->cuMemcpyDtoHAsync(bounce->pinned, piece, bytes, stream));
      TRY_DRIVER(driver->cuLaunchHostFunc(stream, copyPiece, cursor));
    } else {
      TRY_DRIVER(driver->cuLaunchHostFunc(stream, copyPiece, cursor));
      TRY_DRIVER(driver->cuMemcpyHtoDAsync(piece, bounce->pinned, bytes, stream));
    }
  }
  return CUDA_SUCCESS;
}

void bounceRewind(Bounce* bounce) { bounce->used = 0; }
