// CUDA's cost model, and the dispatch to its schedules.
#include <algorithm>
#include <array>
#include <span>

#include "backend/cuda/cuda.h"
#include "backend/cuda/schedules.h"
#include "backend/schedule/lines.h"
#include "backend/schedule/matrix_product.h"

namespace salicon {
namespace {

struct Tiling {
  Tile block;
  Tile registers;
};

/// Registers are a warp's here, and its columns come in multiples of 32.
constexpr std::array kTensorCoreTilings = std::to_array<Tiling>({
    {{128, 128, 32}, {64, 32}},
    {{128, 64, 32}, {64, 32}},
    {{128, 32, 32}, {32, 32}},
    {{64, 64, 32}, {32, 32}},
    {{64, 32, 32}, {16, 32}},
    {{32, 64, 32}, {16, 32}},
    {{16, 128, 32}, {16, 32}},
});

/// Registers are a thread's here, in multiples of 4.
constexpr std::array kRegisterTilings = std::to_array<Tiling>({
    {{128, 128, 8}, {8, 8}},
    {{128, 64, 8}, {8, 8}},
    {{128, 32, 8}, {8, 4}},
    {{64, 64, 8}, {8, 4}},
    {{128, 16, 8}, {4, 4}},
    {{32, 64, 16}, {4, 4}},
    {{32, 32, 16}, {4, 4}},
    {{16, 64, 16}, {4, 4}},
});

/// Large tiles load less for each result, and small ones waste less and fill more multiprocessors.
/// `loadCost` is the multiply-adds that a multiprocessor does while it fetches one element.
Tiling cheapest(std::span<const Tiling> tilings, const MatrixProduct& product, int64_t loadCost,
                const CudaTarget& target) {
  return *std::ranges::min_element(tilings, {}, [&](const Tiling& tiling) {
    const auto [rows, columns, depth] = tiling.block;
    if (product.sharedPanel() && product.sharedPanel()->columns != columns) return INT64_MAX;
    const Expr blocks =
        product.batches() * ceilDiv(product.rows(), rows) * ceilDiv(product.columns(), columns);
    const int64_t waves = tilesIn(blocks.bounds().max, target.multiprocessors);
    return waves * (rows * columns + loadCost * (rows + columns));
  });
}

Choice choose(Value contract, const CudaTarget& target) {
  const MatrixProduct product(contract);
  // With so few rows or columns a tile is mostly padding, and the product is bound by memory.
  if (!product.suitsTiles() || product.rows().bounds().max < 4 ||
      product.columns().bounds().max < 8) {
    return {.panel = product.sharedPanel()};
  }
  const DType factor = contract->as<Contract>()->factor;
  if (factor == DType::F16 || (factor == DType::BF16 && target.archs.front() >= 80)) {
    const auto [block, registers] = cheapest(kTensorCoreTilings, product, 64, target);
    return {Schedule::TensorCores, block, registers, Panel{block.columns, block.depth}};
  }
  const auto [block, registers] = cheapest(kRegisterTilings, product, 16, target);
  return {Schedule::RegisterTiles, block, registers, Panel{block.columns, 1}};
}

}  // namespace

Advisor advise(const CudaTarget& target) {
  return {.choose = [&](Value contract) { return choose(contract, target); }};
}

void lower(Lowering& lowering, const CudaTarget& target) {
  if (worksInLines(lowering.group)) return lowerLines(lowering, 4 * cuda::kWarpThreads, 1);
  switch (lowering.schedule()) {
    case Schedule::TensorCores:
      return cuda::lowerTensorCores(lowering);
    case Schedule::RegisterTiles:
      return cuda::lowerRegisterTiles(lowering);
    default:
      return cuda::lowerThreads(lowering, target);
  }
}

}  // namespace salicon
