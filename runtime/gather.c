// For a device that gains nothing by holding launches back. One that does defines these again.
#include "runtime/device.h"

__attribute__((weak)) salicon_status queueGather(Queue* queue, size_t entry) {
  (void)queue;
  (void)entry;
  return SALICON_OK;
}

__attribute__((weak)) salicon_status queueRelease(Queue* queue, salicon_status status) {
  (void)queue;
  return status;
}
