#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

using testing::Each;
using testing::ElementsAre;

using Threads = Simulator;

TEST_F(Threads, AShuffleWaitsForLanesThatLoopLonger) {
  int expected = 0;
  for (int start = 1; start <= 32; ++start) {
    for (int value = start; value != 1; ++expected)
      value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  }
  const DeviceArray<int> sums(32);
  check(launch(loadKernel("threads", "sumCollatzSteps"), {}, sums));
  EXPECT_THAT(sums.read(32), Each(expected));
}

TEST_F(Threads, ABarrierDoesNotWaitForThreadsThatHaveExited) {
  switchTo("", "ignore");
  constexpr int kCount = 70;
  std::vector<int> values(kCount);
  for (int index = 0; index < kCount; ++index) values[index] = index;
  const DeviceArray device(values);
  check(launch(loadKernel("threads", "reverseFirst"),
               {.block = {128, 1, 1}, .sharedBytes = 4 * kCount}, device, kCount));
  EXPECT_EQ(device.read(kCount), std::vector(values.rbegin(), values.rend()));
}

TEST_F(Threads, LanesMeetAtWarpBarriersInDifferentBranches) {
  const DeviceArray<int> values(32);
  check(launch(loadKernel("threads", "meetInDifferentBranches"), {}, values));
  EXPECT_THAT(values.read(16), Each(6));
}

TEST_F(Threads, OneGenericLoadReachesEveryStateSpace) {
  const DeviceArray<int> values(6);
  check(launch(loadKernel("threads", "readEverySpace"), {.block = {6, 1, 1}}, values));
  EXPECT_THAT(values.read(6), ElementsAre(100, 201, 5, 9, 100, 205));
}

TEST_F(Threads, AtomicsCountEveryThreadOfAThreeDimensionalGridOnce) {
  constexpr int kThreads = 7 * 6 * 5 * 5 * 3 * 3;
  const DeviceArray integers(std::vector<int>(4));
  const DeviceArray total(std::vector<float>(1));
  check(launch(loadKernel("threads", "countAtomically"), {{7, 6, 5}, {5, 3, 3}}, integers, total));
  EXPECT_THAT(integers.read(4), ElementsAre(kThreads * (kThreads - 1) / 2, 1 - kThreads, 1, 1));
  EXPECT_EQ(total.read(1)[0], kThreads * 0.5F);
}

}  // namespace
}  // namespace salicon::gpusim
