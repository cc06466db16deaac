#include "frontend/node/broadcasting.h"

#include <algorithm>

#include "ir/graph/axes.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// What these symbols broadcast to: the largest, or 0 if one is. Each set has one spelling, so that
/// a result which meets one of its sources again keeps its extent.
Expr broadcastOf(std::vector<Expr> symbols) {
  std::ranges::sort(symbols, Expr::Order{});
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  Expr most = symbols.at(0);
  Expr least = most;
  for (Expr symbol : symbols) {
    most = max(most, symbol);
    least = min(least, symbol);
  }
  return min(most, least * most.bounds().max);
}

/// Whether it is a dimension, or what several broadcast to.
bool isOfDimensions(Expr extent) {
  const auto isBounded = [](Expr symbol) {
    return symbol.bounds().min >= 0 && symbol.bounds().max < INT32_MAX;
  };
  return !extent.isConstant() && std::ranges::all_of(extent.symbols(), isBounded) &&
         extent == broadcastOf(extent.symbols());
}

/// Whether an axis of `extent` is repeated to `target` in the runs where it is 1. Two formulas of
/// the same dimensions, as at a skip connection, are meant to be equal and are only compared.
bool mayRepeat(Builder& b, Expr extent, Expr target) {
  if (extent.isConstant() || extent == target || target == 1 || equal(extent, 1) == 0) return false;
  const std::vector<ShapeGuard>& guards = b.graph().shapeGuards();
  if (std::ranges::count(guards, equal(extent, target), &ShapeGuard::condition) > 0) return false;
  return (isOfDimensions(extent) && isOfDimensions(target)) ||
         std::ranges::none_of(extent.symbols(), [&](Expr each) { return target.dependsOn(each); });
}

Expr jointExtent(Builder& b, Expr lhs, Expr rhs) {
  if (lhs == 1 || lhs == rhs) return rhs;
  const bool repeatsLeft = mayRepeat(b, lhs, rhs);
  if (!repeatsLeft || !mayRepeat(b, rhs, lhs))
    return repeatsLeft || (rhs.isConstant() && rhs != 1) ? rhs : lhs;
  if (!isOfDimensions(lhs)) return lhs;
  if (!isOfDimensions(rhs)) return rhs.bounds().max < INT32_MAX ? rhs : lhs;
  std::vector<Expr> symbols = lhs.symbols();
  std::ranges::copy(rhs.symbols(), std::back_inserter(symbols));
  const Expr joint = broadcastOf(symbols);
  // In a loop, a new extent could keep a value from being carried or stacked.
  return b.tripCount().empty() || joint == rhs ? joint : lhs;
}

/// Whether it is a product of two computed tensors, as attention's scores are, but for arithmetic
/// on each element. To repeat one would part it from its softmax, and store all of the scores.
bool isScores(Value value) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps && (value->as<Map>() || value->as<View>()); ++step) {
    const auto isWhole = [](Value each) { return !each->foldable && !each->asView<Broadcast>(); };
    const auto values = value->operands.begin() + (value->isMap(Opcode::Select) ? 1 : 0);
    const auto next = std::find_if(values, value->operands.end(), isWhole);
    if (next == value->operands.end()) return false;
    value = *next;
  }
  return value->as<Contract>() && value->rank() > 2 &&
         std::ranges::none_of(value->operands, &Node::foldable);
}

Value repeatAxis(Builder& b, Value value, int axis, Expr target) {
  const Expr extent = value->shape()[axis];
  b.require(negate(both(negate(equal(extent, 1)), negate(equal(extent, target)))),
            fmt::format("an extent of {} must be 1 or {} to be broadcast", toString(extent),
                        toString(target)));
  Shape result = value->shape();
  result[axis] = target;
  Shape copies = value->shape();
  copies.insert(copies.begin() + axis, floorDiv(target, max(extent, 1)));
  return b.reshape(b.broadcast(withAxis(b, value, axis), copies), result);
}

Shape jointShapeInRun(Builder& b, Shape lhs, Shape rhs) {
  const size_t rank = std::max(lhs.size(), rhs.size());
  lhs.insert(lhs.begin(), rank - lhs.size(), 1);
  rhs.insert(rhs.begin(), rank - rhs.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) lhs[axis] = jointExtent(b, lhs[axis], rhs[axis]);
  return lhs;
}

}  // namespace

Value broadcastInRun(Builder& b, Value value, const Shape& shape) {
  const int added = static_cast<int>(shape.size()) - value->rank();
  for (int axis = 0; added >= 0 && axis < value->rank(); ++axis) {
    const Expr target = shape[added + axis];
    if (!mayRepeat(b, value->shape()[axis], target)) continue;
    value = repeatAxis(b, value, axis, target);
    // Vectors cannot run along a repeated axis, so a row that is read many times is stored first.
    if (axis + 1 == value->rank() && elementCount(value->shape()) != elementCount(shape))
      value = b.materialize(value);
  }
  return value;
}

std::vector<Value> broadcastTogetherInRun(Builder& b, std::vector<Value> operands, int ownAxes) {
  const auto ownPart = [&](Value each) {
    return each->shape().end() - std::min(ownAxes, each->rank());
  };
  Shape joint;
  for (Value each : operands)
    joint = jointShapeInRun(b, joint, Shape(each->shape().begin(), ownPart(each)));
  if (ownAxes == 0 && std::ranges::count_if(operands, isScores) == 1) {
    const Shape& scores = (*std::ranges::find_if(operands, isScores))->shape();
    for (size_t back = 1; back <= scores.size(); ++back) {
      Expr& extent = joint[joint.size() - back];
      const Expr own = scores[scores.size() - back];
      if (own != 1 && equal(extent, 1) != 0) extent = own;
    }
  }
  for (Value& each : operands) {
    Shape shape = joint;
    shape.insert(shape.end(), ownPart(each), each->shape().end());
    each = broadcastInRun(b, each, shape);
  }
  return operands;
}

Value expand(Builder& b, Value value, Shape shape) {
  const std::string mismatch = fmt::format("{} and {} cannot be broadcast together",
                                           toString(value->shape()), toString(shape));
  const Shape joint = jointShapeInRun(b, value->shape(), shape);
  shape.insert(shape.begin(), joint.size() - shape.size(), 1);
  for (size_t axis = 0; axis < joint.size(); ++axis) {
    b.require(negate(both(negate(equal(shape[axis], 1)), negate(equal(shape[axis], joint[axis])))),
              mismatch);
  }
  return b.broadcast(broadcastInRun(b, value, joint), joint);
}

}  // namespace salicon::frontend
