// Everything that is checked before a kernel sees the caller's tensors.
#include "runtime/core/call.h"

#include <inttypes.h>

#include "runtime/core/program.h"
#include "runtime/core/state.h"
#include "runtime/core/status.h"

static const char* typeName(int32_t type) {
  static const char* const kNames[] = {
      [SALICON_F32] = "f32",
      [SALICON_U8] = "u8",
      [SALICON_I8] = "i8",
      [SALICON_U16] = "u16",
      [SALICON_I16] = "i16",
      [SALICON_I32] = "i32",
      [SALICON_I64] = "i64",
      [SALICON_BOOL] = "bool",
      [SALICON_F16] = "f16",
      [SALICON_F64] = "f64",
      [SALICON_U32] = "u32",
      [SALICON_U64] = "u64",
      [SALICON_BF16] = "bf16",
      [SALICON_F8E4M3FN] = "f8e4m3fn",
      [SALICON_F8E4M3FNUZ] = "f8e4m3fnuz",
      [SALICON_F8E5M2] = "f8e5m2",
      [SALICON_F8E5M2FNUZ] = "f8e5m2fnuz",
      [SALICON_U4] = "u4",
      [SALICON_I4] = "i4",
      [SALICON_F4E2M1] = "f4e2m1",
      [SALICON_F8E8M0] = "f8e8m0",
      [SALICON_U2] = "u2",
      [SALICON_I2] = "i2",
      [SALICON_F6E2M3] = "f6e2m3",
      [SALICON_F6E3M2] = "f6e3m2",
  };
  const bool isKnown = (size_t)type < sizeof kNames / sizeof *kNames && kNames[type];
  return isKnown ? kNames[type] : "unknown";
}

static const salicon_tensor_info* infoAt(const Call* call, size_t port) {
  const salicon_entry_info* entry = &call->plan->info.entries[call->entry];
  return port < call->inputCount ? &entry->inputs[port] : &entry->outputs[port - call->inputCount];
}

static const char* roleAt(const Call* call, size_t port) {
  return port < call->inputCount ? "input" : "output";
}

static uint64_t roomAt(const salicon_context* context, const Call* call, size_t port) {
  return (uint64_t)context->values[entryOf(call)->ports[port].capacity.bytes];
}

static salicon_status checkCounts(const Call* call, salicon_message* why) {
  if (call->entry >= call->plan->info.entry_count) {
    return fail(why, SALICON_INVALID_ARGUMENT, "there is no entry %zu: the model has %zu",
                call->entry, call->plan->info.entry_count);
  }
  const salicon_entry_info* entry = &call->plan->info.entries[call->entry];
  if (call->inputCount != entry->input_count || call->outputCount != entry->output_count) {
    return fail(why, SALICON_INVALID_ARGUMENT,
                "the model takes %zu inputs and %zu outputs, and was given %zu and %zu",
                entry->input_count, entry->output_count, call->inputCount, call->outputCount);
  }
  if ((call->inputCount > 0 && !call->inputs) || (call->outputCount > 0 && !call->outputs)) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the array of inputs or of outputs is null");
  }
  return SALICON_OK;
}

static salicon_status checkType(const Call* call, size_t port, salicon_message* why) {
  const salicon_tensor* tensor = tensorAt(call, port);
  const salicon_tensor_info* info = infoAt(call, port);
  const bool isLeftToUs = port >= call->inputCount && tensor->type == 0;
  if (tensor->type != info->type && !isLeftToUs) {
    return fail(why, SALICON_INVALID_ARGUMENT, "%s '%s' has type %s, and must have type %s",
                roleAt(call, port), info->name, typeName(tensor->type), typeName(info->type));
  }
  for (size_t index = 0; index < sizeof tensor->reserved / sizeof *tensor->reserved; ++index) {
    if (tensor->reserved[index] == 0) continue;
    return fail(why, SALICON_INVALID_ARGUMENT, "%s '%s' has a reserved field that is not zero",
                roleAt(call, port), info->name);
  }
  return SALICON_OK;
}

static salicon_status refuseShape(const salicon_tensor* tensor, const salicon_tensor_info* info,
                                  salicon_message* why) {
  fail(why, SALICON_INVALID_SHAPE, "input '%s' has shape [", info->name);
  for (int64_t axis = 0; axis < tensor->rank && axis < SALICON_MAX_RANK; ++axis) {
    appendMessage(why, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  }
  appendMessage(why, "], and must have shape [");
  for (int32_t axis = 0; axis < info->rank; ++axis) {
    const salicon_extent* extent = &info->shape[axis];
    if (axis > 0) appendMessage(why, ", ");
    if (extent->name) appendMessage(why, "%s=%" PRId64 "..", extent->name, extent->min);
    appendMessage(why, "%" PRId64, extent->max);
  }
  appendMessage(why, "]");
  return SALICON_INVALID_SHAPE;
}

static salicon_status bindInput(salicon_context* context, const Call* call, size_t port) {
  const SaliconEntry* entry = entryOf(call);
  const salicon_tensor* tensor = &call->inputs[port];
  const salicon_tensor_info* info = infoAt(call, port);
  if (tensor->rank != info->rank) return refuseShape(tensor, info, &context->error);

  for (int32_t axis = 0; axis < info->rank; ++axis) {
    const int64_t extent = tensor->shape[axis];
    const salicon_extent* bounds = &info->shape[axis];
    if (extent < bounds->min || extent > bounds->max) {
      return refuseShape(tensor, info, &context->error);
    }
    const SaliconSlot slot = entry->ports[port].size.extents[axis];
    if (slot >= entry->dimensionCount) continue;
    if (context->values[slot] != kUnbound && context->values[slot] != extent) {
      return fail(&context->error, SALICON_INVALID_SHAPE,
                  "input '%s' has %s=%" PRId64 ", but an earlier extent has %s=%" PRId64,
                  info->name, bounds->name, extent, bounds->name, context->values[slot]);
    }
    context->values[slot] = extent;
  }
  return SALICON_OK;
}

static salicon_status shapeOutput(salicon_context* context, const Call* call, size_t port,
                                  const SaliconSize* size) {
  const salicon_tensor_info* info = infoAt(call, port);
  salicon_tensor* tensor = &call->outputs[port - call->inputCount];
  tensor->type = info->type;
  tensor->rank = context->values[size->rank];
  for (int64_t axis = 0; axis < tensor->rank; ++axis) {
    tensor->shape[axis] = context->values[size->extents[axis]];
    if (tensor->shape[axis] >= 0) continue;
    return fail(&context->error, SALICON_INVALID_SHAPE,
                "the inputs are too small: output '%s' would have an extent of %" PRId64,
                info->name, tensor->shape[axis]);
  }
  return SALICON_OK;
}

static salicon_status bindDimensions(salicon_context* context, const Call* call,
                                     const int64_t* held) {
  const SaliconEntry* entry = entryOf(call);
  for (size_t slot = 0; slot < entry->dimensionCount; ++slot) context->values[slot] = kUnbound;
  for (size_t port = 0; port < call->inputCount; ++port) TRY(bindInput(context, call, port));
  TRY(bindState(context, entry, held));
  runProgram(entry, context->values);
  return SALICON_OK;
}

salicon_status bindSlot(salicon_context* context, const Call* call, size_t slot) {
  const SaliconEntry* entry = entryOf(call);
  TRY(bindDimensions(context, call, heldBy(context, slot)));
  TRY(checkStateFits(context, entry));
  for (size_t index = 0; index < entry->shapeGuardCount; ++index) {
    TRY(checkShapeGuard(entry, context->values, &entry->shapeGuards[index], &context->error));
  }
  return SALICON_OK;
}

salicon_status bindShapes(salicon_context* context, const Call* call) {
  TRY(checkCounts(call, &context->error));
  const size_t portCount = call->inputCount + call->outputCount;
  for (size_t port = 0; port < portCount; ++port) TRY(checkType(call, port, &context->error));
  TRY(hasSlots(call) ? bindDimensions(context, call, NULL) : bindSlot(context, call, 0));
  for (size_t port = call->inputCount; port < portCount; ++port) {
    TRY(shapeOutput(context, call, port, &entryOf(call)->ports[port].capacity));
  }
  return SALICON_OK;
}

salicon_status finalizeShapes(salicon_context* context, const Call* call) {
  for (size_t port = call->inputCount; port < call->inputCount + call->outputCount; ++port) {
    TRY(shapeOutput(context, call, port, &entryOf(call)->ports[port].size));
  }
  return SALICON_OK;
}

static salicon_status bindAddress(salicon_context* context, const Call* call, size_t port) {
  salicon_message* why = &context->error;
  const salicon_tensor* tensor = tensorAt(call, port);
  const char* role = roleAt(call, port);
  const char* name = infoAt(call, port)->name;
  const uint64_t bytes = roomAt(context, call, port);

  const bool mayBeOnDevice = kDeviceHasOwnMemory && !namesSlots(call, port);
  const bool onDevice = tensor->location == SALICON_DEVICE && mayBeOnDevice;
  const bool onHost = tensor->location == SALICON_HOST;
  const bool isStaged = onHost && mayBeOnDevice;
  if (!onDevice && !onHost) {
    return fail(why, SALICON_INVALID_ARGUMENT, "%s '%s' must be in host%s memory", role, name,
                mayBeOnDevice ? " or device" : "");
  }
  if (isStaged && !context->staging) {
    return fail(why, SALICON_INVALID_ARGUMENT,
                "%s '%s' is in host memory, and this context takes only device tensors", role,
                name);
  }
  if (bytes > 0 && !tensor->data) {
    return fail(why, SALICON_INVALID_ARGUMENT, "the data of %s '%s' is null", role, name);
  }
  if (tensor->capacity < bytes) {
    return fail(why, SALICON_BUFFER_TOO_SMALL,
                "%s '%s' has a capacity of %" PRIu64 " bytes, and needs %" PRIu64, role, name,
                tensor->capacity, bytes);
  }
  const uint32_t alignment =
      onDevice ? (uint32_t)kDeviceTensorAlignment : entryOf(call)->ports[port].elementBytes;
  if (bytes > 0 && (uintptr_t)tensor->data % alignment != 0) {
    return fail(why, SALICON_INVALID_ARGUMENT, "%s '%s' is not aligned to %u bytes", role, name,
                alignment);
  }
  context->addresses[port] = isStaged ? context->staging[port].memory : tensor->data;
  return SALICON_OK;
}

static bool overlap(const salicon_context* context, const Call* call, size_t lhs, size_t rhs) {
  if (tensorAt(call, lhs)->location != tensorAt(call, rhs)->location) return false;
  const uintptr_t lhsStart = (uintptr_t)tensorAt(call, lhs)->data;
  const uintptr_t rhsStart = (uintptr_t)tensorAt(call, rhs)->data;
  const uint64_t lhsBytes = roomAt(context, call, lhs);
  const uint64_t rhsBytes = roomAt(context, call, rhs);
  return lhsBytes > 0 && rhsBytes > 0 && lhsStart < rhsStart + rhsBytes &&
         rhsStart < lhsStart + lhsBytes;
}

salicon_status bindMemory(salicon_context* context, const Call* call) {
  const size_t portCount = call->inputCount + call->outputCount;
  for (size_t port = 0; port < portCount; ++port) TRY(bindAddress(context, call, port));

  for (size_t output = call->inputCount; output < portCount; ++output) {
    for (size_t other = 0; other < output; ++other) {
      if (!overlap(context, call, output, other)) continue;
      return fail(&context->error, SALICON_INVALID_ARGUMENT, "output '%s' overlaps %s '%s'",
                  infoAt(call, output)->name, roleAt(call, other), infoAt(call, other)->name);
    }
  }
  return SALICON_OK;
}

salicon_status checkDeviceMemory(salicon_context* context, const Call* call) {
  for (size_t port = 0; port < call->inputCount + call->outputCount; ++port) {
    const salicon_tensor* tensor = tensorAt(call, port);
    const uint64_t bytes = roomAt(context, call, port);
    if (tensor->location != SALICON_DEVICE || bytes == 0) continue;
    TRY(deviceCheckTensor(context->device, tensor->data, bytes, roleAt(call, port),
                          infoAt(call, port)->name, &context->error));
  }
  return SALICON_OK;
}
