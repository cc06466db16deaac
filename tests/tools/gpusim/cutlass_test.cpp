// CUTLASS's GEMM is our evidence that mma, ldmatrix and cp.async are read as the hardware reads
// them.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <random>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

// No extent is a whole number of tiles, so the guarded loads and stores run too.
constexpr int kM = 136;
constexpr int kN = 72;
constexpr int kK = 168;

enum class Layout : uint8_t { Rows, Columns };

/// Small whole numbers keep every sum exact, even in fp16, so the results must be equal.
template <typename Element>
void expectExactProduct(const char* kernel, Layout layoutOfA, Layout layoutOfB) {
  std::mt19937 random(3);
  const auto randomMatrix = [&](size_t count) {
    std::vector<Element> matrix(count);
    for (Element& element : matrix) element = static_cast<float>(random() % 7) - 3;
    return matrix;
  };
  const std::vector<Element> a = randomMatrix(kM * kK);
  const std::vector<Element> b = randomMatrix(kK * kN);
  const DeviceArray<Element> c(kM * kN);
  const Shape shape{.grid = {3, 2, 1}, .block = {128, 1, 1}};
  check(
      launch(loadKernel("cutlass", kernel), shape, DeviceArray(a), DeviceArray(b), c, kM, kN, kK));

  const std::vector<float> left(a.begin(), a.end());
  const std::vector<float> right(b.begin(), b.end());
  const std::vector<Element> product = c.read(kM * kN);
  for (int row = 0; row < kM; ++row) {
    for (int column = 0; column < kN; ++column) {
      float sum = 0;
      for (int k = 0; k < kK; ++k) {
        sum += left[layoutOfA == Layout::Rows ? row * kK + k : k * kM + row] *
               right[layoutOfB == Layout::Rows ? k * kN + column : column * kK + k];
      }
      ASSERT_EQ(static_cast<float>(product[row * kN + column]), static_cast<float>(Element(sum)))
          << "at row " << row << ", column " << column;
    }
  }
}

/// Past a matrix's edge CUTLASS multiplies shared memory that nothing wrote, and drops the results.
using Cutlass = LenientSimulator;

TEST_F(Cutlass, WholeTilesHaveNoHazard) {
  switchTo("");
  constexpr int kExtent = 256;
  const DeviceArray zeros(std::vector<float>(kExtent * kExtent));
  const DeviceArray<float> product(kExtent * kExtent);
  for (const auto& [kernel, rows] :
       {std::pair{"halfGemm", 64U}, {"tf32Gemm", 64U}, {"floatGemm", 128U}}) {
    const Shape shape{.grid = {kExtent / rows, kExtent / 64, 1}, .block = {128, 1, 1}};
    EXPECT_EQ(launch(loadKernel("cutlass", kernel), shape, zeros, zeros, product, kExtent, kExtent,
                     kExtent),
              CUDA_SUCCESS);
  }
}

TEST_F(Cutlass, HalfGemmIsExact) {
  expectExactProduct<__half>("halfGemm", Layout::Rows, Layout::Columns);
}

TEST_F(Cutlass, TransposedGemmWithHalfAccumulatorsIsExact) {
  expectExactProduct<__half>("transposedHalfGemm", Layout::Columns, Layout::Rows);
}

TEST_F(Cutlass, BrainFloatGemmIsExact) {
  expectExactProduct<__nv_bfloat16>("bfloatGemm", Layout::Rows, Layout::Rows);
}

TEST_F(Cutlass, TensorFloatGemmIsExact) {
  expectExactProduct<float>("tf32Gemm", Layout::Rows, Layout::Columns);
}

TEST_F(Cutlass, RegisterTiledFloatGemmIsExact) {
  expectExactProduct<float>("floatGemm", Layout::Columns, Layout::Rows);
}

}  // namespace
}  // namespace salicon::gpusim
