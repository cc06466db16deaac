#include <gmock/gmock.h>

#include "ir/kernel/builder.h"

namespace salicon::kernel {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class KernelTest : public testing::Test {
 protected:
  KernelTest() { b.launch(10); }

  Builder b{{}};
  ArrayId data = b.addBuffer("data", DType::F16);
};

TEST_F(KernelTest, DropsWhatIsUnusedUntakenOrUndone) {
  const Address run = Builder::run(data, b.task() * 4, 4);
  const Vector wide = cast(b.load(run, 4), DType::F32);
  exp(wide);
  b.when(less(b.task(), 0), [&] { b.barrier(); });
  b.loop("once", 1, [&](Expr) { b.store(run, cast(wide, DType::F16)); });
  EXPECT_EQ(toString(std::move(b).finish()),
            "kernel of 10 tasks x 1 threads\n"
            "  data: f16\n"
            "  v0: 4xf16 = load data[%lane + 4*%task]\n"
            "  store data[%lane + 4*%task] v0\n");
}

TEST_F(KernelTest, ANumberTakesTheOtherOperandsTypeAndAScalarIsBroadcast) {
  const ArrayId counts = b.addBuffer("counts", DType::I32);
  const Vector first = b.load({counts, 0}, 1);
  const Vector scaled = 3 * b.vectorAt(counts, 1, 2);
  b.vectorAt(counts, 2, 2) = max(scaled, first);
  EXPECT_THAT(toString(std::move(b).finish()), HasSubstr("  v0: 1xi32 = load counts[0]\n"
                                                         "  v1: 2xi32 = load counts[%lane + 2]\n"
                                                         "  v2: 2xi32 = 3\n"
                                                         "  v3: 2xi32 = mul v2 v1\n"
                                                         "  v4: 2xi32 = join v0 v0\n"
                                                         "  v5: 2xi32 = max v3 v4\n"
                                                         "  store counts[%lane + 4] v5\n"));
}

TEST_F(KernelTest, AssigningOneRefToAnotherCopiesTheElements) {
  b.vectorAt(data, 0, 1) = b.vectorAt(data, 1, 1);
  EXPECT_THAT(toString(std::move(b).finish()),
              HasSubstr("  v0: 1xf16 = load data[1]\n  store data[0] v0\n"));
}

TEST_F(KernelTest, VectorsOfDifferentWidthsDoNotMix) {
  const Vector two = b.index(lane(2), 2);
  const Vector four = b.index(lane(4), 4);
  EXPECT_THAT([&] { two + four; }, ThrowsMessage<std::logic_error>(HasSubstr("differ in lanes")));
}

TEST_F(KernelTest, DropsAnAccumulatorThatOnlyFeedsItselfWithItsLoopAndItsIndex) {
  const Ref total = b.variable("total", b.index(0, 1));
  const ArrayId kept = b.declare("kept", Space::Shared, DType::F16, 1);
  const Expr tripCount = b.bind("count", b.task() + 2, 12);
  b.loop("i", tripCount, [&](Expr i) { b.when(less(i, 5), [&] { total += b.index(i, 1); }); });
  b.store({data, 0}, b.load({kept, 0}, 1));
  EXPECT_EQ(toString(std::move(b).finish()),
            "kernel of 10 tasks x 1 threads\n"
            "  data: f16\n"
            "  kept: f16[1] shared\n"
            "  v4: 1xf16 = load kept[0]\n"
            "  store data[0] v4\n");
}

TEST_F(KernelTest, KeepsAStoreThatOnlyTheNextIterationReads) {
  const Ref previous = b.variable("previous", b.load({data, 0}, 1));
  b.loop("i", 4, [&](Expr i) {
    b.store({data, i}, previous);
    previous = b.load({data, i + 4}, 1);
  });
  EXPECT_THAT(toString(std::move(b).finish()),
              HasSubstr("    v2: 1xf16 = load data[%i + 4]\n    store previous[0] v2\n"));
}

TEST_F(KernelTest, ALoopEndsOnItsConditionUnlessItHasOneIteration) {
  const ArrayId counts = b.addBuffer("counts", DType::I32);
  const auto countUp = [&](Expr) { return b.atomicAdd({counts, 0}, 1) < 9; };
  b.loopWhile("once", 1, countUp);
  b.loopWhile("i", 4, countUp);
  const std::string text = toString(std::move(b).finish());
  EXPECT_THAT(text, HasSubstr("  v1: 1xi32 = atomic_add counts[0] v0\n  rolled %i < 4\n"));
  EXPECT_THAT(text, HasSubstr("    break if "));
}

TEST_F(KernelTest, KeepsAnArrivalWhoseResultIsUnused) {
  b.arrive({b.addBuffer("counter", DType::U32), 0}, 2);
  EXPECT_THAT(toString(std::move(b).finish()), HasSubstr("arrive[2] counter[0]"));
}

TEST(KernelParameters, SayWhichBuffersAreWrittenAndOmitUnusedDimensions) {
  const Expr unused = Expr::symbol("unused", {1, 9});
  const Expr length = Expr::symbol("length", {1, 9});
  Builder b({unused, length});
  const ArrayId in = b.addBuffer("in", DType::F32);
  const ArrayId out = b.addBuffer("out", DType::F32);
  b.index(unused, 1);
  b.store({out, 0}, b.load({in, length - 1}, 1));
  const Kernel kernel = std::move(b).finish();
  ASSERT_EQ(kernel.parameters.size(), 3U);
  EXPECT_FALSE(std::get<BufferParameter>(kernel.parameters[0]).isWritten);
  EXPECT_TRUE(std::get<BufferParameter>(kernel.parameters[1]).isWritten);
  EXPECT_EQ(std::get<DimensionParameter>(kernel.parameters[2]).symbol, length);
}

TEST_F(KernelTest, AValueMayNotLeaveItsLoop) {
  Vector inner;
  b.loop("i", 4, [&](Expr i) { inner = b.load({data, i}, 1); });
  b.store({data, 0}, inner);
  EXPECT_THAT([&] { std::move(b).finish(); },
              ThrowsMessage<std::logic_error>(HasSubstr("out of its scope")));
}

TEST_F(KernelTest, ARunIsAlignedOnlyIfEveryTaskStartsAligned) {
  EXPECT_TRUE(isAlignedRun(Builder::run(data, b.task() * 16, 8), 8, 8));
  EXPECT_FALSE(isAlignedRun(Builder::run(data, b.task() * 12, 8), 8, 8));
  EXPECT_FALSE(isAlignedRun({data, lane(8), less(lane(8), 5)}, 8, 8));
}

TEST_F(KernelTest, PartialSumsCountTowardsThirtyTwoBits) {
  const Expr other = Expr::symbol("other", {0, 9});
  EXPECT_TRUE(fitsInt32(b.task() * 200'000'000));
  EXPECT_FALSE(fitsInt32(floorDiv((b.task() + other) * 200'000'001, 1000)));
}

}  // namespace
}  // namespace salicon::kernel
