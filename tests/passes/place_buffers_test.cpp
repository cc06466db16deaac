#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "passes/passes.h"

namespace salicon {
namespace {

TEST(PlaceBuffers, AChainNeedsOnlyItsLargestPair) {
  Plan plan;
  for (int step = 0; const int64_t kibibytes : {4, 8, 8, 2, 4}) {
    plan.buffers.push_back({.bytes = kibibytes << 10, .firstStep = step, .lastStep = step + 1});
    ++step;
  }
  placeBuffers(plan);
  EXPECT_EQ(plan.arenaLowerBoundBytes, 16 << 10);
  EXPECT_EQ(plan.arenaBytes, 16 << 10);
}

TEST(PlaceBuffers, BuffersAliveTogetherNeverOverlap) {
  EXPECT_TRUE(rc::check([] {
    Plan plan;
    plan.buffers.resize(*rc::gen::inRange(0, 60));
    for (Buffer& buffer : plan.buffers) {
      buffer.bytes = *rc::gen::inRange(1, 5000);
      buffer.firstStep = *rc::gen::inRange(0, 30);
      buffer.lastStep = buffer.firstStep + *rc::gen::inRange(0, 8);
    }
    placeBuffers(plan);
    RC_ASSERT(plan.arenaBytes >= plan.arenaLowerBoundBytes);
    for (const Buffer& a : plan.buffers) {
      RC_ASSERT(a.offset % kBufferAlignment == 0 && a.offset + a.bytes <= plan.arenaBytes);
      for (const Buffer& b : plan.buffers) {
        const bool apartInTime = a.lastStep < b.firstStep || b.lastStep < a.firstStep;
        const bool apartInSpace = a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset;
        RC_ASSERT(&a == &b || apartInTime || apartInSpace);
      }
    }
  }));
}

}  // namespace
}  // namespace salicon
