// What the double launches when its stream is being captured, where it cannot work on the host.
#pragma once

#include <cstdint>

struct KernelTensor {
  uint64_t address;
  int64_t shape[4];
  int64_t strides[4];
};

struct KernelProblem {
  KernelTensor image;
  KernelTensor filters;
  KernelTensor result;
  KernelTensor terms[2];
  int64_t termCount;
  int64_t strides[2];
  int64_t dilations[2];
  int64_t before[2];
  int64_t isHalf;
  int64_t hasRelu;
};
