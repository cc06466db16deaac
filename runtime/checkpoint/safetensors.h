#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "runtime/salicon.h"

// A safetensors file is 8 bytes that give the length of a JSON header, that header, and the data.
// Salicon's checkpoints have the metadata "salicon_checkpoint", which is their version.

#ifdef __cplusplus
extern "C" {
#endif

typedef struct StoredTensor {
  const char* name;
  /// 0 if it is none that `safetensorsHasType`.
  int32_t type;
  int32_t rank;
  int64_t shape[SALICON_MAX_RANK];
  /// Its bytes lie within the file. If it has a type, they are as many as its shape needs.
  uint64_t start;
  uint64_t bytes;
} StoredTensor;

/// Returns false to end the reading.
typedef bool StoredTensorVisitor(void* user, const StoredTensor* tensor);

/// The one fault that is not the file's.
extern const char kSafetensorsNoMemory[];

bool safetensorsHasType(int32_t type);

/// For reading. Returns null, or why it cannot be opened.
const char* safetensorsOpen(const char* path, FILE** file);

/// Calls `visit` for each tensor in the file, which may be anything. Returns null, or what is wrong
/// with the file.
const char* safetensorsRead(FILE* file, StoredTensorVisitor* visit, void* user);

/// Writes all that comes before the data of these tensors, which then follows in their order.
/// `metadata` is JSON that follows the version's member. Returns false if the file fails.
bool safetensorsWriteHeader(FILE* file, const salicon_tensor_info* tensors, size_t count,
                            const char* metadata);

#ifdef __cplusplus
}
#endif
