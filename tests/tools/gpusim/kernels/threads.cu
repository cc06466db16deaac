// Kernels whose threads diverge, meet and share memory.
__constant__ int kPrimes[4] = {2, 3, 5, 7};
__device__ int squares[4] = {0, 1, 4, 9};
__device__ int* lastSquare = squares + 3;

__device__ __noinline__ int collatzSteps(int value) {
  int steps = 0;
  for (; value != 1; ++steps) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  return steps;
}

extern "C" __global__ void sumCollatzSteps(int* sums) {
  int steps = collatzSteps(threadIdx.x + 1);
  for (int distance = 16; distance > 0; distance /= 2)
    steps += __shfl_xor_sync(~0U, steps, distance);
  sums[threadIdx.x] = steps;
}

extern "C" __global__ void reverseFirst(int* values, int count) {
  extern __shared__ int staged[];
  if (threadIdx.x >= count) return;
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = staged[count - 1 - threadIdx.x];
}

extern "C" __global__ void meetInDifferentBranches(volatile int* values) {
  if (threadIdx.x < 16) {
    __syncwarp();
    values[threadIdx.x] = values[threadIdx.x + 16] + 1;
  } else {
    values[threadIdx.x] = 5;
    __syncwarp();
  }
}

__device__ __noinline__ int readAnywhere(const int* pointer) { return *pointer; }

extern "C" __global__ void readEverySpace(int* values) {
  __shared__ int shared;
  shared = 100;
  __syncthreads();
  const int local = 200 + threadIdx.x;
  const int* pointers[] = {&shared, &local, &kPrimes[2], lastSquare};
  values[threadIdx.x] = readAnywhere(pointers[threadIdx.x % 4]);
}

extern "C" __global__ void countAtomically(int* integers, float* total) {
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const int index = block * blockDim.x * blockDim.y * blockDim.z + thread;
  atomicAdd(&integers[0], index);
  atomicMin(&integers[1], -index);
  if (atomicCAS(&integers[2], 0, 1) == 0) atomicAdd(&integers[3], 1);
  atomicAdd(total, 0.5F);
}
