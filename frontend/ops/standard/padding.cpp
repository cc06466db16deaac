#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// Where each element of a padded axis comes from. Pads may be longer than the axis.
Value sourceIndices(Builder& b, const std::string& mode, Expr extent, Expr before, Expr after) {
  b.require(less(0, extent), fmt::format("an empty axis cannot be padded in mode '{}'", mode));
  const Value positions = b.iota(before + extent + after, -before);
  if (mode == "edge") return b.min(b.max(positions, 0.0), b.dimension(extent - 1));
  if (mode == "wrap") {
    const Value size = b.dimension(extent);
    return b.map(Opcode::Rem, {b.add(b.map(Opcode::Rem, {positions, size}), size), size});
  }
  const Value period = b.dimension(max(2 * extent - 2, 1));
  const Value phase = b.map(Opcode::Rem, {b.map(Opcode::Abs, {positions}), period});
  return b.min(phase, b.sub(period, phase));
}

Value padWithConstant(const OnnxNode& node, Builder& b, Value x, const Shape& before,
                      const Shape& after) {
  if (!node.hasInput(2) || elementCount(node.input(2)->shape()) == 0) {
    return b.pad(x, before, after, node.real("value", 0));
  }
  const Value fill = node.input(2);
  if (fill->foldable && fill->dtype() == x->dtype()) {
    return b.view(x, Pad{before, after, node.scalarOf(2)});
  }
  const Value inside = b.pad(b.broadcast(b.scalar(DType::Bool, 1), x->shape()), before, after);
  return b.select(inside, b.pad(x, before, after), toScalar(b, fill));
}

Value importPad(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const Axes axes = node.hasInput(3) ? toAxes(node.integersOf(3), x->rank()) : allAxes(x->rank());
  const Elements pads = node.expressionList("pads", 1);
  requireLength("the list of pads", pads.size(), 2 * axes.size());
  for (Expr pad : pads) requireModest(pad.constant().value_or(0), "a pad");

  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});

  // A negative pad crops, and it does so before any padding.
  Shape before(x->rank(), 0);
  Shape after(x->rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    before[axis] = max(pads[i], 0);
    after[axis] = max(pads[axes.size() + i], 0);
    const Expr start = before[axis] - pads[i];
    const Expr count = x->shape()[axis] - start - (after[axis] - pads[axes.size() + i]);
    // What is cropped beyond the axis comes off the other end's constant padding.
    const Expr spare = mode == "constant" ? before[axis] + after[axis] : 0;
    b.require(lessEqual(0, count + spare),
              fmt::format("the pads crop more than all of axis {}", axis));
    const Expr kept = spare == 0 ? count : max(count, 0);
    const Expr offBefore = min(kept - count, before[axis]);
    before[axis] = before[axis] - offBefore;
    after[axis] = after[axis] - (kept - count - offBefore);
    x = b.slice(x, axis, kept == count ? start : min(start, x->shape()[axis]), kept);
  }

  if (mode == "constant") return padWithConstant(node, b, x, before, after);
  node.ignore({"value"});
  node.ignoreInputs({2});
  for (int axis : axes) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    x = b.gather(x, sourceIndices(b, mode, x->shape()[axis], before[axis], after[axis]), axis);
  }
  return x;
}

}  // namespace

Operators paddingOperators() { return {{"Pad", importPad, "The axes are constant"}}; }

}  // namespace salicon::frontend
