// Saves and loads a slot. The file has each state tensor at its extents, and before them a stamp:
// three U64, the format's version, the model's digest, and a bit for each held dimension that no
// run has bound yet.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/checkpoint/replacement.h"
#include "runtime/checkpoint/safetensors.h"
#include "runtime/core/functions.h"
#include "runtime/core/slots.h"
#include "runtime/core/state.h"
#include "runtime/core/status.h"

static const char kStampName[] = "salicon_slot";
enum { kSlotVersion = 1, kStampWords = 3, kStampBits = 64, kBufferBytes = 1 << 20 };

typedef struct SlotFile {
  salicon_context* context;
  const char* path;
  FILE* file;
  char* buffer;
  /// When loading: the held dimensions, where each tensor starts or else 0, and last the stamp.
  int64_t* held;
  uint64_t* starts;
  uint64_t unbound;
  /// Null, or what is wrong with a tensor, and which.
  const char* fault;
  const char* culprit;
} SlotFile;

static salicon_status refuseSave(const SlotFile* saved) {
  return fail(&saved->context->error, SALICON_WRITE_FAILED, "cannot write %s: %s", saved->path,
              strerror(errno));
}

static salicon_status refuseLoad(const SlotFile* saved, const char* fault) {
  return fail(&saved->context->error, SALICON_INVALID_WEIGHTS, "cannot load %s: %s", saved->path,
              fault);
}

static salicon_status checkRequest(salicon_context* context, const char* path) {
  if (!path) return fail(&context->error, SALICON_INVALID_ARGUMENT, "the path is null");
  const SaliconPlan* plan = context->plan;
  if (plan->stateTensorCount == 0) {
    return fail(&context->error, SALICON_UNSUPPORTED,
                "this library has no state\n  try: compile it with --decoder or --state");
  }
  for (const SaliconStateTensor* it = plan->stateTensors;
       it < plan->stateTensors + plan->stateTensorCount; ++it) {
    if (safetensorsHasType(it->type) && it->rank <= SALICON_MAX_RANK) continue;
    return fail(&context->error, SALICON_UNSUPPORTED,
                "a file cannot hold the type or the rank of state '%s'", it->name);
  }
  return SALICON_OK;
}

static salicon_status writeRun(void* user, char* memory, uint64_t bytes) {
  const SlotFile* saved = user;
  for (uint64_t done = 0; done < bytes; done += kBufferBytes) {
    const uint64_t piece = bytes - done < kBufferBytes ? bytes - done : kBufferBytes;
    TRY(queueCopyOut(saved->context->queue, saved->buffer, memory + done, piece));
    TRY(queueWait(saved->context->queue));
    if (fwrite(saved->buffer, piece, 1, saved->file) != 1) return refuseSave(saved);
  }
  return SALICON_OK;
}

/// `infos` and `extents` have room for the stamp and every tensor.
static salicon_status writeAll(SlotFile* saved, size_t slot, salicon_tensor_info* infos,
                               salicon_extent* extents) {
  const SaliconPlan* plan = saved->context->plan;
  uint64_t stamp[kStampWords] = {kSlotVersion, saved->context->model->weights.modelDigest, 0};
  for (size_t index = 0; index < plan->maxHeld && index < kStampBits; ++index) {
    stamp[2] |= (uint64_t)(heldBy(saved->context, slot)[index] == kUnbound) << index;
  }
  extents->max = kStampWords;
  infos[0] = (salicon_tensor_info){kStampName, SALICON_U64, 1, extents++, sizeof stamp};
  for (size_t index = 0; index < plan->stateTensorCount; ++index) {
    const SaliconStateTensor* tensor = &plan->stateTensors[index];
    salicon_tensor_info* info = &infos[1 + index];
    *info = (salicon_tensor_info){tensor->name, tensor->type, (int32_t)tensor->rank, extents,
                                  tensor->elementBytes};
    for (size_t axis = 0; axis < tensor->rank; ++axis) {
      extents->max = extentOf(plan, &tensor->axes[axis], heldBy(saved->context, slot));
      info->max_bytes *= (uint64_t)extents++->max;
    }
  }
  if (!safetensorsWriteHeader(saved->file, infos, 1 + plan->stateTensorCount, "") ||
      fwrite(stamp, sizeof stamp, 1, saved->file) != 1) {
    return refuseSave(saved);
  }
  for (size_t index = 0; index < plan->stateTensorCount; ++index) {
    TRY(forEachRun(saved->context, &plan->stateTensors[index], slot, writeRun, saved));
  }
  return SALICON_OK;
}

static salicon_status save(salicon_context* context, size_t slot, const void* path) {
  TRY(checkRequest(context, path));
  SlotFile saved = {context, path};
  Replacement replacement;
  if (!replacementOpen(&replacement, path)) return refuseSave(&saved);
  const size_t count = 1 + context->plan->stateTensorCount;
  salicon_tensor_info* infos = calloc(count, sizeof *infos);
  salicon_extent* extents = calloc(count * SALICON_MAX_RANK, sizeof *extents);
  saved.file = replacement.file;
  saved.buffer = malloc(kBufferBytes);
  salicon_status status = infos && extents && saved.buffer ? writeAll(&saved, slot, infos, extents)
                                                           : outOfHostMemory(&context->error);
  if (status == SALICON_OK && !replacementCommit(&replacement)) status = refuseSave(&saved);
  free(saved.buffer);
  free(extents);
  free(infos);
  replacementClose(&replacement);
  return status;
}

/// Takes its open extents as the held dimensions. Returns null, or why it does not fit.
static const char* fit(SlotFile* saved, const SaliconStateTensor* tensor,
                       const StoredTensor* stored) {
  static const char kOther[] = "has another type or shape than the library's";
  if (stored->type != tensor->type || (size_t)stored->rank != tensor->rank) return kOther;
  const SaliconEntry* entry = saved->context->plan->entries;
  for (size_t axis = 0; axis < tensor->rank; ++axis) {
    const int32_t index = tensor->axes[axis].held;
    const int64_t extent = stored->shape[axis];
    if (index < 0 && extent != tensor->axes[axis].capacity) return kOther;
    if (index < 0) continue;
    const SaliconSymbol* symbol = &entry->symbols[entry->held[index].symbol];
    if (extent > symbol->max) return "is longer than the library has room for";
    if (extent < symbol->min || (saved->held[index] != kUnbound && saved->held[index] != extent))
      return kOther;
    saved->held[index] = extent;
  }
  return NULL;
}

static bool noteTensor(void* user, const StoredTensor* stored) {
  SlotFile* saved = user;
  const SaliconPlan* plan = saved->context->plan;
  if (strcmp(stored->name, kStampName) == 0 && stored->bytes >= kStampWords * sizeof(uint64_t)) {
    saved->starts[plan->stateTensorCount] = stored->start;
  }
  for (size_t index = 0; index < plan->stateTensorCount && !saved->fault; ++index) {
    const SaliconStateTensor* tensor = &plan->stateTensors[index];
    if (strcmp(tensor->name, stored->name) != 0) continue;
    saved->starts[index] = stored->start;
    saved->fault = fit(saved, tensor, stored);
    saved->culprit = tensor->name;
  }
  return true;
}

static salicon_status locateAll(SlotFile* saved) {
  const SaliconPlan* plan = saved->context->plan;
  for (size_t index = 0; index < plan->maxHeld; ++index) saved->held[index] = kUnbound;
  const char* fault = safetensorsRead(saved->file, noteTensor, saved);
  if (fault == kSafetensorsNoMemory) return outOfHostMemory(&saved->context->error);
  if (fault) return refuseLoad(saved, fault);
  uint64_t stamp[kStampWords];
  const off_t start = (off_t)saved->starts[plan->stateTensorCount];
  if (start == 0 || fseeko(saved->file, start, SEEK_SET) != 0 ||
      fread(stamp, sizeof stamp, 1, saved->file) != 1) {
    return refuseLoad(saved, "it is not a saved slot");
  }
  if (stamp[0] != kSlotVersion) return refuseLoad(saved, "it is from a newer version of saliconc");
  if (stamp[1] != saved->context->model->weights.modelDigest)
    return refuseLoad(saved, "it is from a model with other weights");
  saved->unbound = stamp[2];
  for (size_t index = 0; index < plan->stateTensorCount && !saved->fault; ++index) {
    if (saved->starts[index] == 0) saved->fault = "is missing";
    saved->culprit = plan->stateTensors[index].name;
  }
  if (!saved->fault) return SALICON_OK;
  refuseLoad(saved, "");
  appendMessage(&saved->context->error, "its '%s' %s", saved->culprit, saved->fault);
  return SALICON_INVALID_WEIGHTS;
}

static const char kInterrupted[] = "reading failed part way, so the slot is now empty";

static salicon_status readRun(void* user, char* memory, uint64_t bytes) {
  const SlotFile* saved = user;
  for (uint64_t done = 0; done < bytes; done += kBufferBytes) {
    const uint64_t piece = bytes - done < kBufferBytes ? bytes - done : kBufferBytes;
    if (fread(saved->buffer, piece, 1, saved->file) != 1) return refuseLoad(saved, kInterrupted);
    TRY(queueCopyIn(saved->context->queue, memory + done, saved->buffer, piece));
    TRY(queueWait(saved->context->queue));
  }
  return SALICON_OK;
}

static salicon_status readAll(SlotFile* saved, size_t slot) {
  const SaliconPlan* plan = saved->context->plan;
  TRY(emptySlot(saved->context, slot));
  memcpy(heldBy(saved->context, slot), saved->held, plan->maxHeld * sizeof *saved->held);
  for (size_t index = 0; index < plan->stateTensorCount; ++index) {
    if (fseeko(saved->file, (off_t)saved->starts[index], SEEK_SET) != 0)
      return refuseLoad(saved, kInterrupted);
    TRY(forEachRun(saved->context, &plan->stateTensors[index], slot, readRun, saved));
  }
  for (size_t index = 0; index < plan->maxHeld && index < kStampBits; ++index) {
    if (saved->unbound >> index & 1) heldBy(saved->context, slot)[index] = kUnbound;
  }
  return commitSlot(saved->context);
}

static salicon_status load(salicon_context* context, size_t slot, const void* path) {
  TRY(checkRequest(context, path));
  SlotFile saved = {context, path};
  const char* fault = safetensorsOpen(path, &saved.file);
  if (fault) return refuseLoad(&saved, fault);
  saved.buffer = malloc(kBufferBytes);
  saved.held = calloc(1 + context->plan->maxHeld, sizeof *saved.held);
  saved.starts = calloc(1 + context->plan->stateTensorCount, sizeof *saved.starts);
  salicon_status status = saved.buffer && saved.held && saved.starts
                              ? locateAll(&saved)
                              : outOfHostMemory(&context->error);
  if (status == SALICON_OK) {
    status = readAll(&saved, slot);
    if (status != SALICON_OK && emptySlot(context, slot) == SALICON_OK) queueWait(context->queue);
  }
  free(saved.starts);
  free(saved.held);
  free(saved.buffer);
  fclose(saved.file);
  return status;
}

salicon_status saliconSaveSlot(salicon_context* context, size_t slot, const char* path) {
  return withSlot(context, slot, save, path);
}

salicon_status saliconLoadSlot(salicon_context* context, size_t slot, const char* path) {
  return withSlot(context, slot, load, path);
}
