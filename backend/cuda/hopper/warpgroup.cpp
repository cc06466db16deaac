#include "backend/cuda/hopper/warpgroup.h"

namespace salicon::cuda {

using kernel::Address;
using kernel::Builder;
using kernel::Intrinsic;
using kernel::Vector;

namespace {

Vector moved(const Vector& descriptor, Expr chunks) {
  if (chunks == 0) return descriptor;
  return descriptor.builder->define(Intrinsic{.name = "moveMatrix", .indices = {chunks}},
                                    {descriptor}, DType::U64, 1);
}

}  // namespace

SwizzledRing::SwizzledRing(Builder& b, const std::string& name, int stages, int64_t lines,
                           int64_t lineBytes)
    : b_(b),
      layout_{.stages = stages,
              .lines = lines,
              .chunks = lineBytes / kVectorBytes,
              .hasHardwareSwizzle = true} {
  constexpr int64_t kPatternBytes = 1024;
  layout_.array =
      b.declare(name, kernel::Space::Shared, DType::U32, layout_.endWord(), kPatternBytes);
}

Address SwizzledRing::lineAt(Expr position, Expr line, Expr slab) const {
  const Expr bytes =
      mod(position, layout_.stages) * stageBytes() + (slab * layout_.lines + line) * swizzleBytes();
  return {layout_.array, floorDiv(bytes, kWordBytes)};
}

Vector SwizzledRing::describe(Expr position, Expr line, Expr slab) const {
  // Only the last sum changes from step to step.
  const Intrinsic call{
      "describeMatrix", {swizzleBytes(), layout_.lines * swizzleBytes()}, {lineAt(0, line, slab)}};
  const Expr stage = mod(position, layout_.stages) * (stageBytes() / kVectorBytes);
  return moved(b_.define(call, {}, DType::U64, 1), stage);
}

// The hardware swizzles the address that it has computed, so a step within a line is a plain sum.
Vector SwizzledRing::advance(const Vector& descriptor, Expr lines, Expr bytes) const {
  const Expr slabs = floorDiv(bytes, swizzleBytes());
  const Expr step = (slabs * layout_.lines + lines) * swizzleBytes() + mod(bytes, swizzleBytes());
  return moved(descriptor, floorDiv(step, kVectorBytes));
}

void startMultiplying(Builder& b, const std::function<void()>& body) {
  b.emit(Intrinsic{"warpgroupFence"});
  body();
  b.emit(Intrinsic{"warpgroupCommit"});
}

void awaitMultiplying(Builder& b, int pending, const std::vector<kernel::ArrayId>& finished) {
  b.emit(Intrinsic{"warpgroupWait", {pending}});
  for (const kernel::ArrayId array : finished) pinRegisters(b, array);
}

void pinRegisters(Builder& b, kernel::ArrayId array) {
  b.emit(Intrinsic{"pinRegisters", {b.array(array).size}, {{array, 0}}});
}

}  // namespace salicon::cuda
