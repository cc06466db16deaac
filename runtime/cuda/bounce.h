#pragma once

#include "runtime/cuda/gpu.h"

/// Pinned memory through which pageable memory is copied, a piece at a time. The driver would make
/// the caller wait for such a copy, and so for all the work before it.
///
/// Host functions in the stream fill and empty it, so the caller's memory is used in the stream's
/// order: one run's output may be the next one's input, with no wait between them.
typedef struct Bounce Bounce;

/// Sets `bounce` to null if the plan has no tensors to copy. Whatever it sets it to must be
/// destroyed, even if it fails.
CUresult bounceCreate(const Device* device, Bounce** bounce);
void bounceDestroy(Bounce* bounce);

/// It waits for the stream only when the transfers of many runs have been started with no wait.
CUresult bounceTransfer(Bounce* bounce, const Transfer* transfer, CUstream stream);
/// Says that all the transfers have ended.
void bounceRewind(Bounce* bounce);
