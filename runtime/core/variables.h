#pragma once

#include "runtime/core/handles.h"

// Variables are what a model keeps between runs, and training changes.

/// Allocates them and gives them their first values. They must be destroyed even if it fails.
salicon_status createVariables(salicon_model* model, salicon_message* why);
void destroyVariables(salicon_model* model);

/// The position of a variable in `info`, or the number of variables.
size_t findVariable(const salicon_info* info, const char* name);

/// Copies `bytes` of a variable from byte `start` on, and returns when that is done. The context
/// has no run pending.
salicon_status readVariable(salicon_context* context, size_t index, uint64_t start, void* host,
                            uint64_t bytes);
salicon_status writeVariable(salicon_context* context, size_t index, uint64_t start,
                             const void* host, uint64_t bytes);
