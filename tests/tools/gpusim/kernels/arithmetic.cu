// Each kernel applies one formula to one pair of operands in each thread.
#include "tests/tools/gpusim/kernels/formulas.h"

using namespace salicon::gpusim;

#define FORMULA(name, formula, T)                                   \
  extern "C" __global__ void name(const T* x, const T* y, T* out) { \
    const int index = blockIdx.x * blockDim.x + threadIdx.x;        \
    formula(x[index], y[index], out + index * kResults);            \
  }

FORMULA(floatMath, mathFunctions, float)
FORMULA(doubleMath, mathFunctions, double)
FORMULA(halves, halfOperations, float)
FORMULA(int8, integerOperations, int8_t)
FORMULA(uint8, integerOperations, uint8_t)
FORMULA(int16, integerOperations, int16_t)
FORMULA(uint16, integerOperations, uint16_t)
FORMULA(int32, integerOperations, int32_t)
FORMULA(uint32, integerOperations, uint32_t)
FORMULA(int64, integerOperations, int64_t)
FORMULA(uint64, integerOperations, uint64_t)
