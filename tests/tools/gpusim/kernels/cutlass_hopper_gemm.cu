// CUTLASS's persistent, warp-specialised sm_90a GEMM: D (m x n, row-major) = A B, with bulk tensor
// loads and stores. Macros give the types, the layouts, the tile, the cluster and the schedule.
#include "tests/tools/gpusim/kernels/cutlass_hopper.h"
// These need the header above.
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

using namespace cutlass;
using cute::Int;
using layout::ColumnMajor;
using layout::RowMajor;

using BlockTile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<128 / sizeof(OPERAND)>>;
using Cluster = cute::Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, Int<1>>;
using Accumulator = std::conditional_t<std::is_integral_v<OPERAND>, int32_t, float>;
constexpr int kOperandVector = 16 / sizeof(OPERAND);
constexpr int kResultVector = 16 / sizeof(RESULT);

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, BlockTile, Cluster, epilogue::collective::EpilogueTileAuto,
    Accumulator, Accumulator, void, RowMajor, kResultVector, RESULT, RowMajor, kResultVector,
    epilogue::EPILOGUE>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, OPERAND, LAYOUT_A, kOperandVector, OPERAND, LAYOUT_B,
    kOperandVector, Accumulator, BlockTile, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    gemm::SCHEDULE>::CollectiveOp;
using GemmKernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;

DEFINE_KERNEL(GemmKernel, CLUSTER_M, CLUSTER_N)

/// `sizes` are m, n and k.
extern "C" bool prepare(const OPERAND* a, const OPERAND* b, RESULT* d, const int* sizes,
                        void* parameters, LaunchShape* shape) {
  const int m = sizes[0], n = sizes[1], k = sizes[2];
  const auto strideOfD = make_cute_packed_stride(GemmKernel::StrideD(), {m, n, 1});
  return prepareLaunch<GemmKernel>({gemm::GemmUniversalMode::kGemm,
                                    {m, n, k},
                                    {a, make_cute_packed_stride(GemmKernel::StrideA(), {m, k, 1}),
                                     b, make_cute_packed_stride(GemmKernel::StrideB(), {n, k, 1})},
                                    {{}, nullptr, strideOfD, d, strideOfD}},
                                   parameters, shape);
}
