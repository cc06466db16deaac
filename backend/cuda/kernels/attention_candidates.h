#pragma once

#include "backend/cuda/kernels/templates.h"

namespace salicon::cuda {

KernelCandidates attentionCandidates(const KernelRequest& request, const CudaTarget& target);

}  // namespace salicon::cuda
