// CUB is code that we did not write: it holds the simulator to the hardware's reading of PTX.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

constexpr size_t kItemsOfBlock = 512;
constexpr size_t kItems = 5 * kItemsOfBlock;
constexpr Shape kShape{.grid = {5, 1, 1}, .block = {128, 1, 1}};

using Cub = Simulator;

TEST_F(Cub, BlockScanGivesRunningSums) {
  std::mt19937 random(1);
  std::vector<int> values(kItems);
  for (int& value : values) value = static_cast<int>(random() % 2001) - 1000;
  std::vector<int> expected(kItems);
  for (size_t first = 0; first < kItems; first += kItemsOfBlock) {
    std::partial_sum(&values[first], &values[first] + kItemsOfBlock, &expected[first]);
  }
  for (const char* name : {"rakingScan", "warpScan"}) {
    const DeviceArray device(values);
    check(launch(loadKernel("cub", name), kShape, device));
    EXPECT_EQ(device.read(kItems), expected) << name;
  }
}

TEST_F(Cub, BlockRadixSortIsAStableSort) {
  std::mt19937 random(2);
  std::vector<float> keys(kItems);
  for (float& key : keys) key = static_cast<float>(random() % 400) * 0.37F - 70;
  std::vector<int> order(kItems);
  std::iota(order.begin(), order.end(), 0);
  const DeviceArray deviceKeys(keys);
  const DeviceArray deviceOrder(order);
  check(launch(loadKernel("cub", "sortPairs"), kShape, deviceKeys, deviceOrder));

  for (size_t first = 0; first < kItems; first += kItemsOfBlock) {
    std::sort(&order[first], &order[first] + kItemsOfBlock,
              [&](int a, int b) { return std::pair(keys[a], a) < std::pair(keys[b], b); });
  }
  std::vector<float> sorted(kItems);
  std::ranges::transform(order, sorted.begin(), [&](int index) { return keys[index]; });
  EXPECT_EQ(deviceOrder.read(kItems), order);
  EXPECT_EQ(deviceKeys.read(kItems), sorted);
}

}  // namespace
}  // namespace salicon::gpusim
