// CUTLASS's sm_90a implicit-GEMM convolution in fp16, whose loads and stores are im2col bulk
// copies. Images are NHWC and filters KRSC.
#include "tests/tools/gpusim/kernels/cutlass_hopper.h"
// These need the header above.
#include <cutlass/conv/collective/collective_builder.hpp>
#include <cutlass/conv/convnd_problem_shape.hpp>
#include <cutlass/conv/kernel/conv_universal.hpp>

using namespace cutlass;
using cute::Int;
using layout::TensorNHWC;

using BlockTile = cute::Shape<Int<64>, Int<64>, cute::Shape<Int<64>>>;
using Cluster = cute::Shape<Int<1>, Int<2>, Int<1>>;
using Problem = conv::ConvProblemShape<conv::Operator::kFprop, 2>;
constexpr int kVector = 8;

using Epilogue =
    epilogue::collective::CollectiveBuilder<arch::Sm90, arch::OpClassTensorOp, BlockTile, Cluster,
                                            epilogue::collective::EpilogueTileAuto, float, float,
                                            half_t, TensorNHWC, kVector, half_t, TensorNHWC,
                                            kVector, epilogue::TmaWarpSpecialized>::CollectiveOp;
using Mainloop =
    conv::collective::CollectiveBuilder<arch::Sm90, arch::OpClassTensorOp, conv::Operator::kFprop,
                                        half_t, TensorNHWC, kVector, half_t, TensorNHWC, kVector,
                                        float, BlockTile, Cluster, conv::collective::StageCount<4>,
                                        conv::collective::KernelScheduleAuto>::CollectiveOp;
using ConvolutionKernel = conv::kernel::ConvUniversal<Problem, Mainloop, Epilogue>;

DEFINE_KERNEL(ConvolutionKernel, 1, 2)

/// `sizes` are the shapes of the image and the filter, and then the height and the width of the
/// lower padding, the upper padding, the strides and the dilations.
extern "C" bool prepare(const half_t* image, const half_t* filter, half_t* result, const int* sizes,
                        void* parameters, LaunchShape* shape) {
  const auto four = [&](int at) {
    return Problem::TensorExtent{sizes[at], sizes[at + 1], sizes[at + 2], sizes[at + 3]};
  };
  const auto two = [&](int at) { return Problem::ShapePadding{sizes[at], sizes[at + 1]}; };
  const Problem problem(conv::Mode::kCrossCorrelation, four(0), four(4), two(8), two(10), two(12),
                        two(14), 1);
  ConvolutionKernel::StrideD strides;
  cute::get<0>(strides) = {problem.stride_C[2], problem.stride_C[1], problem.stride_C[0]};
  return prepareLaunch<ConvolutionKernel>(
      {problem, {image, filter}, {{}, result, strides, result, strides}}, parameters, shape);
}
