#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <random>

#include "passes/bufferize/passes.h"

namespace salicon {
namespace {

void placeAsOneEntry(Plan& plan) {
  EntryPlan& entry = plan.entries.emplace_back();
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) entry.buffers.insert(id);
  placeBuffers(plan);
}

TEST(PlaceBuffers, AChainNeedsOnlyItsLargestPair) {
  Plan plan;
  for (int step = 0; const int64_t kibibytes : {4, 8, 8, 2, 4}) {
    plan.buffers.push_back({.bytes = kibibytes << 10, .firstStep = step, .lastStep = step + 1});
    ++step;
  }
  placeAsOneEntry(plan);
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
    placeAsOneEntry(plan);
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

TEST(PlaceBuffers, AVeryLongPlanIsPlacedNearItsBoundWithNoOverlap) {
  constexpr int kLongestLife = 12;
  Plan plan;
  std::minstd_rand random;
  for (int step = 0; step < 30'000; ++step) {
    plan.buffers.push_back({.bytes = static_cast<int64_t>(random() % 5000),
                            .firstStep = step,
                            .lastStep = step + static_cast<int>(random() % kLongestLife)});
  }
  placeAsOneEntry(plan);
  EXPECT_LE(plan.arenaBytes, plan.arenaLowerBoundBytes * 3 / 2);
  for (auto a = plan.buffers.begin(); a != plan.buffers.end(); ++a) {
    ASSERT_TRUE(a->offset % kBufferAlignment == 0 && a->offset + a->bytes <= plan.arenaBytes);
    for (auto b = a + 1; b != plan.buffers.end() && b->firstStep <= a->lastStep; ++b) {
      ASSERT_GE(std::max(a->offset, b->offset),
                std::min(a->offset + a->bytes, b->offset + b->bytes));
    }
  }
}

}  // namespace
}  // namespace salicon
