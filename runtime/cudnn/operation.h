#pragma once

#include "runtime/core/tables.h"
#include "runtime/cudnn/library.h"

/// One convolution as cuDNN's descriptors.
typedef struct Operation Operation;

/// Describes the convolution, and asks cuDNN's heuristics for engines. Whatever it sets
/// `operation` to must be destroyed, even if it fails.
cudnnStatus_t operationCreate(const Cudnn* cudnn, const SaliconConvolution* convolution,
                              Operation** operation);
void operationDestroy(Operation* operation);

/// Builds a plan from the next engine that keeps the model's precision, gives the same bits on
/// every run and fits the workspace. Null when none is left. It lasts as long as the operation.
cudnnBackendDescriptor_t operationNextPlan(Operation* operation);

/// `addresses` has one for each of the convolution's tensors. It allocates only when they have
/// changed.
cudnnStatus_t operationRun(Operation* operation, cudnnBackendDescriptor_t plan,
                           void* const* addresses, void* workspace);
