// CUTLASS's sm_80 multistage GEMMs: C (m x n, row-major) = A B. A block has 128 threads and
// computes 64 x 64 elements on tensor cores, or 128 x 64 without them.
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/default_gemm.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>

using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <typename Element>
struct TensorCores {
  static constexpr int kVector = 16 / sizeof(Element);
  using Class = cutlass::arch::OpClassTensorOp;
  using BlockTile = GemmShape<64, 64, 4 * kVector>;
  using WarpTile = GemmShape<32, 32, 4 * kVector>;
  using InstructionTile = GemmShape<16, 8, 2 * kVector>;
};

template <typename Element>
struct RegisterTiles {
  static constexpr int kVector = 1;
  using Class = cutlass::arch::OpClassSimt;
  using BlockTile = GemmShape<128, 64, 8>;
  using WarpTile = GemmShape<64, 32, 8>;
  using InstructionTile = GemmShape<1, 1, 1>;
};

template <typename Tiling, typename Element, typename LayoutA, typename LayoutB,
          typename Accumulator>
__device__ void gemm(Element* a, Element* b, Element* c, int m, int n, int k) {
  constexpr int kVector = Tiling::kVector;
  constexpr int kStages = 3;
  using Kernel = typename cutlass::gemm::kernel::DefaultGemm<
      Element, LayoutA, kVector, Element, LayoutB, kVector, Element, RowMajor, Accumulator,
      typename Tiling::Class, cutlass::arch::Sm80, typename Tiling::BlockTile,
      typename Tiling::WarpTile, typename Tiling::InstructionTile,
      cutlass::epilogue::thread::LinearCombination<Element, kVector, Accumulator, Accumulator>,
      cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, kStages, false,
      cutlass::arch::OpMultiplyAdd>::GemmKernel;
  __shared__ typename Kernel::SharedStorage storage;
  const typename Kernel::Params params({m, n, k}, {int(gridDim.x), int(gridDim.y), 1},
                                       {a, LayoutA::packed({m, k})}, {b, LayoutB::packed({k, n})},
                                       {c, n}, {c, n}, {Accumulator(1), Accumulator(0)});
  Kernel()(params, storage);
}

#define GEMM(name, Tiling, Element, LayoutA, LayoutB, Accumulator)                           \
  extern "C" __global__ void name(Element* a, Element* b, Element* c, int m, int n, int k) { \
    gemm<Tiling<Element>, Element, LayoutA, LayoutB, Accumulator>(a, b, c, m, n, k);         \
  }

GEMM(halfGemm, TensorCores, cutlass::half_t, RowMajor, ColumnMajor, float)
GEMM(transposedHalfGemm, TensorCores, cutlass::half_t, ColumnMajor, RowMajor, cutlass::half_t)
GEMM(bfloatGemm, TensorCores, cutlass::bfloat16_t, RowMajor, RowMajor, float)
GEMM(tf32Gemm, TensorCores, float, RowMajor, ColumnMajor, float)
GEMM(floatGemm, RegisterTiles, float, ColumnMajor, RowMajor, float)
