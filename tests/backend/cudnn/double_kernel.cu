#include <cuda_fp16.h>

#include "double_kernel.h"

/// An axis of extent 1 is broadcast.
__device__ int64_t offsetOf(const KernelTensor& tensor, int4 at) {
  const auto along = [&](int axis, int index) {
    return tensor.shape[axis] == 1 ? 0 : index * tensor.strides[axis];
  };
  return along(0, at.x) + along(1, at.y) + along(2, at.z) + along(3, at.w);
}

__device__ float read(const KernelTensor& tensor, int4 at, bool isHalf) {
  const int64_t offset = offsetOf(tensor, at);
  return isHalf ? __half2float(reinterpret_cast<const __half*>(tensor.address)[offset])
                : reinterpret_cast<const float*>(tensor.address)[offset];
}

/// A block for each image and filter, and a thread for each row and column.
extern "C" __global__ void convolve(const KernelProblem it) {
  const int4 at = make_int4(blockIdx.x, blockIdx.y, threadIdx.x, threadIdx.y);
  const int channels = it.filters.shape[1];
  const int group = at.y / (it.filters.shape[0] * channels / it.image.shape[1]);
  float sum = 0;
  for (int4 tap = make_int4(at.y, 0, 0, 0); tap.y < channels; ++tap.y)
    for (tap.z = 0; tap.z < it.filters.shape[2]; ++tap.z)
      for (tap.w = 0; tap.w < it.filters.shape[3]; ++tap.w) {
        const int row = at.z * it.strides[0] + tap.z * it.dilations[0] - it.before[0];
        const int column = at.w * it.strides[1] + tap.w * it.dilations[1] - it.before[1];
        if (row < 0 || row >= it.image.shape[2] || column < 0 || column >= it.image.shape[3])
          continue;
        sum += read(it.filters, tap, it.isHalf) *
               read(it.image, make_int4(at.x, group * channels + tap.y, row, column), it.isHalf);
      }
  if (it.termCount > 0) sum += read(it.terms[0], at, it.isHalf);
  if (it.termCount > 1) sum += read(it.terms[1], at, it.isHalf);
  if (it.hasRelu && sum < 0) sum = 0;
  if (it.isHalf) {
    reinterpret_cast<__half*>(it.result.address)[offsetOf(it.result, at)] = __float2half(sum);
  } else {
    reinterpret_cast<float*>(it.result.address)[offsetOf(it.result, at)] = sum;
  }
}
