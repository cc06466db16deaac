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
  ArrayId data = b.declare("data", Space::Global, DType::F16);
};

TEST_F(KernelTest, DropsWhatIsUnusedUntakenOrUndone) {
  const Address run = Builder::run(data, b.task() * 4, 4);
  const Vector wide = b.cast(b.load(run, 4), DType::F32);
  b.compute(Opcode::Exp, {wide});
  b.when(less(b.task(), 0), [&] { b.emit(Barrier{}); });
  b.loop("once", 1, [&](Expr) { b.store(run, b.cast(wide, DType::F16)); });
  EXPECT_EQ(toString(std::move(b).finish()),
            "kernel of 10 tasks x 1 threads\n"
            "  data: f16\n"
            "  v0: 4xf16 = load data[%lane + 4*%task]\n"
            "  store data[%lane + 4*%task] v0\n");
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
