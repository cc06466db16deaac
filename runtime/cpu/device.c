// The host as a device. Its queue does each piece of work before it returns.
#include "runtime/core/device.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/status.h"
#include "runtime/cpu/pool.h"
#include "runtime/cpu/processor.h"

enum { kHugePage = 2 << 20, kMostThreads = 4096 };

const bool kDeviceHasOwnMemory = false;

struct Device {
  const SaliconPlan* plan;
  size_t pageBytes;
  const unsigned char* weights;
};

struct Queue {
  const Device* device;
  Pool* pool;
  /// A hold on this library, so that a `dlclose` cannot unmap the code that the pool's threads run.
  void* library;
};

static bool canRun(const SaliconPlan* plan) {
  return x86Level() >= plan->x86Level && hasExtensionsOf(plan->info.arch);
}

salicon_status deviceChoosePlan(const SaliconLibrary* library, const salicon_options* options,
                                const SaliconPlan** chosen, salicon_message* why) {
  // If it can run none, the first is the one to refuse it.
  size_t index = library->planCount - 1;
  while (index > 0 && !canRun(library->plans[index])) --index;
  const SaliconPlan* plan = *chosen = library->plans[index];
  if (options->device != 0) {
    return fail(why, SALICON_INVALID_ARGUMENT, "a CPU library has no device %d", options->device);
  }
  if (canRun(plan)) return SALICON_OK;
  const int level = x86Level();
  if (level >= plan->x86Level) {
    const char* arch = plan->info.arch;
    return fail(why, SALICON_UNSUPPORTED,
                "this library needs %s, and this processor lacks some of those extensions\n"
                "  try: compile it with --arch %.*s",
                arch, (int)strcspn(arch, "+"), arch);
  }
  fail(why, SALICON_UNSUPPORTED, "this library needs %s, and this processor is x86-64-v%d",
       plan->info.arch, level);
  if (level >= 2) appendMessage(why, "\n  try: compile it with --arch x86-64-v%d", level);
  return SALICON_UNSUPPORTED;
}

salicon_status deviceOpen(const SaliconPlan* plan, const salicon_options* options,
                          const unsigned char* weights, Device** device, salicon_message* why) {
  (void)options;
  *device = malloc(sizeof **device);
  if (!*device) return outOfHostMemory(why);
  **device = (Device){plan, (size_t)sysconf(_SC_PAGESIZE), weights};

  // The weights stay in their file's mapping, which processes share. Reading them in now keeps
  // page faults out of the first run.
  for (size_t index = 0; index < plan->weightRangeCount; ++index) {
    const SaliconRange* range = &plan->weightRanges[index];
    for (uint64_t byte = 0; byte < range->bytes; byte += (*device)->pageBytes) {
      (void)((const volatile unsigned char*)weights)[range->from + byte];
    }
  }
  return SALICON_OK;
}

void deviceClose(Device* device) { free(device); }

const void* deviceWeights(const Device* device) { return device->weights; }

bool deviceIsSame(const Device* device, const Device* other) {
  (void)device;
  (void)other;
  return true;
}

salicon_status deviceEnter(Device* device, Visit* visit, salicon_message* why) {
  *visit = (Visit){0};
  (void)device;
  (void)why;
  return SALICON_OK;
}

void deviceLeave(Device* device, Visit visit) {
  (void)device;
  (void)visit;
}

static size_t roundUp(size_t value, size_t step) { return (value + step - 1) / step * step; }

salicon_status deviceAllocate(Device* device, uint64_t bytes, void** memory, salicon_message* why) {
  const size_t length = roundUp(bytes, device->pageBytes);
  const size_t slack = length >= kHugePage ? kHugePage : 0;
  char* mapping =
      mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return fail(why, SALICON_OUT_OF_MEMORY, "the host has no room for %" PRIu64 " bytes", bytes);
  }
  char* start = mapping;
  if (slack > 0) {
    const size_t before = roundUp((uintptr_t)mapping, kHugePage) - (uintptr_t)mapping;
    start += before;
    if (before > 0) munmap(mapping, before);
    munmap(start + length, slack - before);
    madvise(start, length, MADV_HUGEPAGE);
  }
  // The system provides a page when it is first written, and that must not be left to a run.
  for (size_t byte = 0; byte < length; byte += device->pageBytes) ((volatile char*)start)[byte] = 0;
  *memory = start;
  return SALICON_OK;
}

void deviceFree(Device* device, void* memory, uint64_t bytes) {
  munmap(memory, roundUp(bytes, device->pageBytes));
}

salicon_status deviceFill(Device* device, void* memory, uint64_t bytes, const void* host,
                          uint64_t given, salicon_message* why) {
  (void)device;
  (void)why;
  if (given > 0) memcpy(memory, host, given);
  memset((char*)memory + given, 0, bytes - given);
  return SALICON_OK;
}

salicon_status deviceCheckTensor(Device* device, const void* memory, uint64_t bytes,
                                 const char* role, const char* name, salicon_message* why) {
  (void)device;
  (void)memory;
  (void)bytes;
  (void)role;
  (void)name;
  (void)why;
  return SALICON_OK;
}

salicon_status queueCreate(Device* device, const salicon_options* options, Queue** queue,
                           salicon_message* why) {
  const int threads = options->threads > 0 ? options->threads : usableProcessors();
  if (threads > kMostThreads) {
    return fail(why, SALICON_INVALID_ARGUMENT, "%d threads are asked for, and the most is %d",
                threads, kMostThreads);
  }
  *queue = calloc(1, sizeof **queue);
  if (!*queue) return outOfHostMemory(why);
  (*queue)->device = device;
  Dl_info self;
  if (threads > 1 && dladdr(device->plan, &self)) {
    (*queue)->library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  }
  (*queue)->pool = poolCreate(threads, device->plan->scratchBytes);
  if ((*queue)->pool) return SALICON_OK;
  return fail(why, SALICON_OUT_OF_MEMORY, "the system would not start %d threads", threads);
}

void queueDestroy(Queue* queue) {
  if (queue->pool) poolDestroy(queue->pool);
  if (queue->library) dlclose(queue->library);
  free(queue);
}

void* queueOwnStream(const Queue* queue) {
  (void)queue;
  return NULL;
}

void queueUseStream(Queue* queue, void* stream) {
  (void)queue;
  (void)stream;
}

salicon_status queueIsCaptured(Queue* queue, bool* isCaptured) {
  (void)queue;
  *isCaptured = false;
  return SALICON_OK;
}

uint32_t* queueCapturedStatus(Queue* queue) {
  (void)queue;
  return NULL;
}

salicon_status queueCopyIn(Queue* queue, void* memory, const void* host, uint64_t bytes) {
  (void)queue;
  memcpy(memory, host, bytes);
  return SALICON_OK;
}

salicon_status queueCopyOut(Queue* queue, void* host, const void* memory, uint64_t bytes) {
  return queueCopyIn(queue, host, memory, bytes);
}

salicon_status queueCopyWithin(Queue* queue, void* to, const void* from, uint64_t bytes) {
  return queueCopyIn(queue, to, from, bytes);
}

salicon_status queueTransfer(Queue* queue, const Transfer* transfer) {
  return queueCopy(queue, transfer);
}

salicon_status queueClear(Queue* queue, void* memory, uint64_t bytes) {
  (void)queue;
  memset(memory, 0, bytes);
  return SALICON_OK;
}

salicon_status queueLaunch(Queue* queue, const Launch* launch) {
  const SaliconKernel* kernel = &queue->device->plan->kernels[launch->step->kernel];
  poolRun(queue->pool, kernel->function, launch->arguments, launch->dimensions, launch->tasks);
  return SALICON_OK;
}

salicon_status queueWait(Queue* queue) {
  (void)queue;
  return SALICON_OK;
}

// The host takes every step as it comes.

salicon_status queuePrepare(Queue* queue, salicon_context* context) {
  (void)queue;
  (void)context;
  return SALICON_OK;
}

void queueBeginSteps(Queue* queue, size_t entry, bool mayGather) {
  (void)queue;
  (void)entry;
  (void)mayGather;
}

salicon_status queueEndSteps(Queue* queue, salicon_status status) {
  (void)queue;
  return status;
}

salicon_status queueFlush(Queue* queue) {
  (void)queue;
  return SALICON_OK;
}

bool queueHoldsCall(const Queue* queue, const SaliconLaunch* step) {
  (void)queue;
  (void)step;
  return false;
}

bool queueDecides(const Queue* queue, const SaliconStep* step) {
  (void)queue;
  (void)step;
  return false;
}

salicon_status queueDecide(Queue* queue, const Decision* decision) {
  (void)queue;
  (void)decision;
  return SALICON_UNSUPPORTED;
}
