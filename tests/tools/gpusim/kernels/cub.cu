// CUB's block-wide scan and sort, instantiated and nothing more.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

template <typename T>
__device__ T (&itemsOfThread(T* values))[kItems] {
  return reinterpret_cast<T(*)[kItems]>(values)[blockIdx.x * kThreads + threadIdx.x];
}

template <cub::BlockScanAlgorithm Algorithm>
__device__ void scan(int* values) {
  using Scan = cub::BlockScan<int, kThreads, Algorithm>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).InclusiveSum(itemsOfThread(values), itemsOfThread(values));
}

extern "C" __global__ void rakingScan(int* values) { scan<cub::BLOCK_SCAN_RAKING>(values); }

extern "C" __global__ void warpScan(int* values) { scan<cub::BLOCK_SCAN_WARP_SCANS>(values); }

extern "C" __global__ void sortPairs(float* keys, int* values) {
  using Sort = cub::BlockRadixSort<float, kThreads, kItems, int>;
  __shared__ Sort::TempStorage storage;
  Sort(storage).Sort(itemsOfThread(keys), itemsOfThread(values));
}
