// Saves and loads a model's variables. They pass through a small buffer, whatever their size.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/checkpoint/replacement.h"
#include "runtime/checkpoint/safetensors.h"
#include "runtime/core/access.h"
#include "runtime/core/functions.h"
#include "runtime/core/run.h"
#include "runtime/core/status.h"
#include "runtime/core/variables.h"

enum { kPieceBytes = 1 << 20 };

typedef struct Place {
  /// In the file, or 0 if that lacks the variable.
  uint64_t start;
  int32_t type;
} Place;

typedef struct Checkpoint {
  salicon_context* context;
  const char* path;
  FILE* file;
  char* piece;
  /// When loading: where each variable is, and the first that does not fit.
  Place* places;
  const salicon_tensor_info* misfit;
  /// The file's tensors that are no variables: how many, and the name of the first.
  size_t ignored;
  char firstIgnored[128];
} Checkpoint;

static uint64_t pieceAt(const salicon_tensor_info* variable, uint64_t start) {
  return variable->max_bytes - start < kPieceBytes ? variable->max_bytes - start : kPieceBytes;
}

static salicon_status begin(salicon_context* context, const char* path, Access access) {
  TRY(waitForRuns(context));
  if (!path) return fail(&context->error, SALICON_INVALID_ARGUMENT, "the path is null");
  if (context->plan->info.variable_count > 0) return claimVariables(context, access);
  return fail(&context->error, SALICON_INVALID_ARGUMENT,
              "this library has no variables\n  try: compile it with --train");
}

static salicon_status refuseSave(const Checkpoint* checkpoint) {
  return fail(&checkpoint->context->error, SALICON_WRITE_FAILED, "cannot write %s: %s",
              checkpoint->path, strerror(errno));
}

static salicon_status writeAll(const Checkpoint* checkpoint) {
  const salicon_info* info = &checkpoint->context->plan->info;
  if (!safetensorsWriteHeader(checkpoint->file, info->variables, info->variable_count,
                              checkpoint->context->plan->checkpointMetadata)) {
    return refuseSave(checkpoint);
  }
  for (size_t index = 0; index < info->variable_count; ++index) {
    for (uint64_t start = 0; start < info->variables[index].max_bytes; start += kPieceBytes) {
      const uint64_t bytes = pieceAt(&info->variables[index], start);
      TRY(readVariable(checkpoint->context, index, start, checkpoint->piece, bytes));
      if (fwrite(checkpoint->piece, bytes, 1, checkpoint->file) != 1) return refuseSave(checkpoint);
    }
  }
  return SALICON_OK;
}

static salicon_status save(salicon_context* context, const char* path) {
  TRY(begin(context, path, kReads));
  Checkpoint checkpoint = {context, path};
  Replacement replacement;
  if (!replacementOpen(&replacement, path)) return refuseSave(&checkpoint);
  checkpoint.file = replacement.file;
  checkpoint.piece = malloc(kPieceBytes);
  salicon_status status =
      checkpoint.piece ? writeAll(&checkpoint) : outOfHostMemory(&context->error);
  if (status == SALICON_OK && !replacementCommit(&replacement)) status = refuseSave(&checkpoint);
  free(checkpoint.piece);
  replacementClose(&replacement);
  return status;
}

static salicon_status refuseLoad(const Checkpoint* checkpoint, const char* fault) {
  return fail(&checkpoint->context->error, SALICON_INVALID_WEIGHTS, "cannot load %s: %s",
              checkpoint->path, fault);
}

static bool noteTensor(void* user, const StoredTensor* tensor) {
  Checkpoint* checkpoint = user;
  const salicon_info* info = &checkpoint->context->plan->info;
  const size_t index = findVariable(info, tensor->name);
  if (index == info->variable_count) {
    if (checkpoint->ignored++ == 0) {
      snprintf(checkpoint->firstIgnored, sizeof checkpoint->firstIgnored, "%s", tensor->name);
    }
    return true;
  }
  const salicon_tensor_info* variable = &info->variables[index];
  const bool widens = variable->type == SALICON_F32 &&
                      (tensor->type == SALICON_F16 || tensor->type == SALICON_BF16);
  bool fits = (tensor->type == variable->type || widens) && tensor->rank == variable->rank;
  for (int32_t axis = 0; fits && axis < tensor->rank; ++axis) {
    fits = tensor->shape[axis] == variable->shape[axis].max;
  }
  if (!fits) checkpoint->misfit = variable;
  checkpoint->places[index] = (Place){tensor->start, tensor->type};
  return fits;
}

static salicon_status locateAll(Checkpoint* checkpoint, bool isPartial) {
  salicon_message* why = &checkpoint->context->error;
  const char* fault = safetensorsRead(checkpoint->file, noteTensor, checkpoint);
  if (fault == kSafetensorsNoMemory) return outOfHostMemory(why);
  if (fault) return refuseLoad(checkpoint, fault);
  if (checkpoint->misfit) {
    refuseLoad(checkpoint, "");
    appendMessage(why, "its '%s' has another type or shape than the model's",
                  checkpoint->misfit->name);
    return SALICON_INVALID_WEIGHTS;
  }
  const salicon_info* info = &checkpoint->context->plan->info;
  size_t missing = 0;
  const char* example = NULL;
  for (size_t index = 0; index < info->variable_count; ++index) {
    if (checkpoint->places[index].start == 0 && missing++ == 0)
      example = info->variables[index].name;
  }
  if (missing == info->variable_count) {
    return refuseLoad(checkpoint, "it has none of the model's variables");
  }
  if (missing == 0 || isPartial) return SALICON_OK;
  refuseLoad(checkpoint, "");
  appendMessage(why,
                "it lacks %zu of the model's %zu variables, such as '%s'\n"
                "  try: a partial load, to take those that it has",
                missing, info->variable_count, example);
  return SALICON_INVALID_WEIGHTS;
}

static float widen(uint16_t bits, int32_t type) {
  if (type == SALICON_BF16) {
    const uint32_t wide = (uint32_t)bits << 16;
    float value = 0;
    memcpy(&value, &wide, sizeof value);
    return value;
  }
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? (float)fraction * 0x1p-24F
                                     : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25F;
  return bits >> 15 ? -size : size;
}

/// `start` and `bytes` are those of the variable, whose elements may be wider than the file's.
static bool readPiece(const Checkpoint* checkpoint, size_t index, uint64_t start, uint64_t bytes) {
  const Place place = checkpoint->places[index];
  const uint64_t ratio =
      place.type == checkpoint->context->plan->info.variables[index].type ? 1 : 2;
  if (fseeko(checkpoint->file, (off_t)(place.start + start / ratio), SEEK_SET) != 0 ||
      fread(checkpoint->piece, bytes / ratio, 1, checkpoint->file) != 1) {
    return false;
  }
  // From the end, so that none is overwritten before it is read.
  for (uint64_t each = ratio == 1 ? 0 : bytes / sizeof(float); each-- > 0;) {
    uint16_t bits = 0;
    memcpy(&bits, checkpoint->piece + each * sizeof bits, sizeof bits);
    const float value = widen(bits, place.type);
    memcpy(checkpoint->piece + each * sizeof value, &value, sizeof value);
  }
  return true;
}

static salicon_status readAll(const Checkpoint* checkpoint) {
  const salicon_info* info = &checkpoint->context->plan->info;
  for (size_t index = 0; index < info->variable_count; ++index) {
    if (checkpoint->places[index].start == 0) continue;
    for (uint64_t start = 0; start < info->variables[index].max_bytes; start += kPieceBytes) {
      const uint64_t bytes = pieceAt(&info->variables[index], start);
      if (!readPiece(checkpoint, index, start, bytes)) {
        return refuseLoad(checkpoint, "reading failed part way, so load again before a run");
      }
      TRY(writeVariable(checkpoint->context, index, start, checkpoint->piece, bytes));
    }
  }
  return SALICON_OK;
}

/// The counts come first, since the names may not all fit.
static void noteSkipped(const Checkpoint* checkpoint) {
  const salicon_info* info = &checkpoint->context->plan->info;
  salicon_message* note = &checkpoint->context->error;
  size_t missing = 0;
  for (size_t index = 0; index < info->variable_count; ++index) {
    missing += checkpoint->places[index].start == 0;
  }
  note->text[0] = '\0';
  atomic_store(&checkpoint->context->wasBusy, false);
  if (checkpoint->ignored > 0) {
    appendMessage(note, "skipped %zu of the file's tensors, such as '%s'%s", checkpoint->ignored,
                  checkpoint->firstIgnored, missing > 0 ? "\n" : "");
  }
  if (missing == 0) return;
  appendMessage(note, "skipped %zu of the model's %zu variables:", missing, info->variable_count);
  for (size_t index = 0; index < info->variable_count; ++index) {
    if (checkpoint->places[index].start == 0)
      appendMessage(note, " '%s'", info->variables[index].name);
  }
}

static salicon_status load(salicon_context* context, const char* path, uint32_t flags) {
  TRY(begin(context, path, kWrites));
  if (flags & ~(uint32_t)SALICON_LOAD_PARTIAL) {
    return fail(&context->error, SALICON_INVALID_ARGUMENT,
                "a flag is set that this library does not have");
  }
  Checkpoint checkpoint = {context, path};
  const char* fault = safetensorsOpen(path, &checkpoint.file);
  if (fault) return refuseLoad(&checkpoint, fault);
  checkpoint.piece = malloc(kPieceBytes);
  checkpoint.places = calloc(context->plan->info.variable_count, sizeof(Place));
  salicon_status status = checkpoint.piece && checkpoint.places
                              ? locateAll(&checkpoint, flags & SALICON_LOAD_PARTIAL)
                              : outOfHostMemory(&context->error);
  if (status == SALICON_OK) status = readAll(&checkpoint);
  if (status == SALICON_OK && (flags & SALICON_LOAD_PARTIAL)) noteSkipped(&checkpoint);
  free(checkpoint.places);
  free(checkpoint.piece);
  fclose(checkpoint.file);
  return status;
}

salicon_status saliconSave(salicon_context* context, const char* path) {
  TRY(enterContext(context));
  return leaveContext(context, save(context, path));
}

salicon_status saliconLoad(salicon_context* context, const char* path, uint32_t flags) {
  TRY(enterContext(context));
  return leaveContext(context, load(context, path, flags));
}
