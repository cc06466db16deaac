#pragma once

#include "runtime/core/tables.h"

/// The plan's weights on the host: in the library itself, or in a mapped file.
typedef struct Weights {
  const unsigned char* data;
  void* mapping;
  size_t mappedBytes;
  /// The plan's, unless these have replaced its own. It outlasts closing.
  uint64_t modelDigest;
} Weights;

/// A file is checked from end to end. `weights` starts zeroed, and must be closed even if this
/// fails. Closing it again does nothing.
salicon_status weightsOpen(const SaliconPlan* plan, const salicon_options* options,
                           Weights* weights, salicon_message* why);
void weightsClose(Weights* weights);
