#include "tools/gpusim/builder/arithmetic.h"

#include "tools/gpusim/builder/lanewise.h"

namespace salicon::gpusim {
namespace {

/// Address arithmetic is most of what 64-bit additions do, so they work on the two rows directly.
void addWide(Warp& warp, const Instruction& instruction) {
  Row& low = warp.output(instruction, 0);
  Row& high = warp.output(instruction, 1);
  const Row& aLow = warp.input(instruction, 0);
  const Row& aHigh = warp.input(instruction, 1);
  const Row& bLow = warp.input(instruction, 2);
  const Row& bHigh = warp.input(instruction, 3);
  SALICON_LANE_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t sumLow = aLow[lane] + bLow[lane];
    const uint32_t sumHigh = aHigh[lane] + bHigh[lane] + (sumLow < aLow[lane] ? 1 : 0);
    low[lane] = sumLow;
    high[lane] = sumHigh;
  }
}

}  // namespace

Value extendTo32(Builder& builder, Value value, Type type) {
  if (type.bits >= 32 || type == kPredicate) return value;
  const auto extend = []<typename T>(T bits, uint32_t spare) { return bits << spare >> spare; };
  return builder.compute(
      type.isSigned() ? lanewiseAs<int32_t>(extend) : lanewiseAs<uint32_t>(extend),
      {value, builder.constant(32 - type.bits)});
}

Value extendTo64(Builder& builder, Value value, Type type) {
  if (value.isWide()) return value;
  if (!type.isSigned()) return {value.low, builder.constant(0).low};
  return {value.low, builder.compute(lanewise([](int32_t x) { return x >> 31; }), {value}).low};
}

Value addIntegers(Builder& builder, Value a, Value b) {
  if (!a.isWide())
    return builder.compute(lanewise([](uint32_t x, uint32_t y) { return x + y; }), {a, b});
  return builder.compute({vectorised<addWide>(), 2, 0b11, true}, {a, b});
}

Value addOffset(Builder& builder, Value value, uint64_t offset) {
  return addIntegers(builder, value, builder.wideConstant(offset));
}

Value invertPredicate(Builder& builder, Value predicate) {
  return builder.compute(lanewise([](uint32_t bit) { return bit ^ 1; }), {predicate});
}

Value packHalves(Builder& builder, Value low, Value high) {
  const auto pack = [](uint32_t lower, uint32_t upper) { return (lower & 0xFFFF) | upper << 16; };
  return builder.compute(lanewise(pack), {low, high});
}

Value upperHalf(Builder& builder, Value pair) {
  return builder.compute(lanewise([](uint32_t bits) { return bits >> 16; }), {pair});
}

}  // namespace salicon::gpusim
