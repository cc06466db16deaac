#include "frontend/control_flow/loop_variable.h"

#include <algorithm>
#include <utility>

#include "frontend/node/ragged.h"
#include "ir/graph/axes.h"

namespace salicon::frontend {
namespace {

/// `expr` without the index, if it is enough to know that `index < iterations`. That is how the
/// extent of a slice at the index comes out as 1.
Expr inEveryIteration(Expr expr, Expr index, Expr tripCount) {
  if (!expr.dependsOn(index)) return expr;
  if (tripCount.kind() == ExprKind::Min) {
    for (Expr limit : tripCount.operands()) expr = inEveryIteration(expr, index, limit);
    return expr;
  }
  const Expr later =
      Expr::symbol("#later iterations", {0, std::max<int64_t>(tripCount.bounds().max, 1)});
  for (Expr symbol : tripCount.symbols()) {
    if (strideOf(tripCount, symbol) != 1) continue;
    const Expr restated = substitute(expr, symbol, symbol - tripCount + index + 1 + later);
    const Expr simpler = substitute(restated, later, tripCount - index - 1);
    if (!simpler.dependsOn(index)) return simpler;
  }
  return expr;
}

}  // namespace

bool LoopVariable::grows() const {
  return role_ == Role::Appended || std::ranges::any_of(extents_, [](const Extent& extent) {
           return !extent.irregularUpTo && extent.step != 0;
         });
}

bool LoopVariable::doubtCounter() {
  if (role_ != Role::Counter) return false;
  role_ = Role::Carried;
  return true;
}

bool LoopVariable::doubtAppending() {
  if (role_ != Role::Appended) return false;
  const Sequence& sequence = std::get<Sequence>(initial_);
  if (sequence.followsEarlierIterations || sequence.length() == 0) return false;
  const auto differs = [&](Value item) { return item->type != sequence.items[0]->type; };
  if (!sequence.sizes.empty() || std::ranges::any_of(sequence.items, differs)) return false;
  initial_ = sequence.stack(b_);
  extents_.resize(tensor()->rank());
  role_ = Role::Carried;
  isStack_ = true;
  return true;
}

OnnxValue LoopVariable::unwrap(const OnnxValue& next) {
  if (!isStack_) return next;
  const auto* sequence = std::get_if<Sequence>(&next);
  if (!sequence || !sequence->sizes.empty())
    refuse("a sequence that the loop reads and changes must hold tensors of one shape");
  return sequence->stack(b_);
}

void LoopVariable::pack(Value value, Values& carried) {
  Shape after;
  for (int axis = 0; axis < value->rank(); ++axis) {
    const Extent& extent = extents_[axis];
    const bool isFixed = !extent.irregularUpTo && extent.step == 0;
    after.push_back(isFixed ? 0 : extent.capacity - value->shape()[axis]);
    if (extent.irregularUpTo) {
      b_.require(lessEqual(0, after.back()),
                 fmt::format("a carried value outgrows its bound of {}", *extent.irregularUpTo));
    }
  }
  carried.push_back(b_.pad(value, Shape(value->rank(), 0), after));
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (extents_[axis].irregularUpTo) carried.push_back(b_.dimension(value->shape()[axis]));
  }
}

void LoopVariable::enter(Expr tripCount, Values& carried) {
  tripCount_ = tripCount;
  if (role_ != Role::Carried) return;
  for (int axis = 0; axis < tensor()->rank(); ++axis) {
    Extent& extent = extents_[axis];
    extent.capacity = extent.irregularUpTo ? *extent.irregularUpTo
                                           : tensor()->shape()[axis] + extent.step * tripCount;
  }
  pack(tensor(), carried);
}

OnnxValue LoopVariable::read(Expr done, Cursor& carried) {
  if (role_ == Role::Unchanged) return current_ = initial_;
  if (role_ == Role::Appended) return current_ = Sequence{.followsEarlierIterations = true};
  if (role_ == Role::Counter) {
    Elements elements = *node_.knownElements(tensor());
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = elements[i] + steps_[i] * done;
    return current_ = node_.integersLike(tensor(), elements);
  }
  Value value = *carried++;
  for (int axis = 0; axis < value->rank(); ++axis) {
    const Extent& extent = extents_[axis];
    const Expr size = extent.irregularUpTo
                          ? b_.bindDim(*carried++, "carried", {0, *extent.irregularUpTo})
                          : tensor()->shape()[axis] + extent.step * done;
    value = b_.slice(value, axis, 0, size);
  }
  current_ = value;
  return isStack_ ? OnnxValue(Sequence{.stacked = value}) : current_;
}

std::optional<Elements> LoopVariable::stepsTo(Value next) const {
  const Value current = std::get<Value>(current_);
  const std::optional<Elements> before = node_.knownElements(current);
  std::optional<Elements> steps = node_.knownElements(next);
  if (!before || !steps || next->type != current->type) return std::nullopt;
  for (size_t i = 0; i < steps->size(); ++i) (*steps)[i] = (*steps)[i] - (*before)[i];
  return isStatic(*steps) ? steps : std::nullopt;
}

bool LoopVariable::confirm(Expr index, const OnnxValue& result) {
  const OnnxValue next = unwrap(result);
  if (role_ == Role::Unchanged && next == current_) return true;
  if (next.index() != initial_.index())
    refuse("a carried value changes between a tensor, a sequence and an empty optional");
  if (const auto* sequence = std::get_if<Sequence>(&next)) {
    if (std::exchange(role_, Role::Appended) == Role::Unchanged) return false;
    if (!sequence->followsEarlierIterations)
      refuse("a carried sequence is replaced, not appended to");
    return true;
  }

  const Value value = std::get<Value>(next);
  if (value->dtype() != tensor()->dtype() || value->rank() != tensor()->rank()) {
    refuse("a value enters the loop as {} and leaves as {}", toString(tensor()->type),
           toString(value->type));
  }
  extents_.resize(value->rank());
  const Role before = role_;
  if (role_ != Role::Carried) {
    const std::optional<Elements> steps = stepsTo(value);
    if (role_ == Role::Counter && steps == steps_) return true;
    const bool counts = role_ == Role::Unchanged && steps && value->dtype() != DType::Bool;
    role_ = counts ? Role::Counter : Role::Carried;
    if (counts) steps_ = *steps;
  }
  bool holds = role_ == before;
  for (int axis = 0; axis < value->rank(); ++axis)
    holds &= confirmExtent(index, axis, value->shape()[axis]);
  return holds;
}

bool LoopVariable::confirmExtent(Expr index, int axis, Expr next) {
  Extent& extent = extents_[axis];
  const Expr first = tensor()->shape()[axis];
  const Expr step =
      inEveryIteration(next - std::get<Value>(current_)->shape()[axis], index, tripCount_);
  if (extent.irregularUpTo) {
    if (next.bounds().max <= *extent.irregularUpTo) return true;
    if (const std::optional<int64_t> limit = node_.extentLimit()) {
      const int64_t capacity = std::max(*limit, first.bounds().max);
      return std::exchange(extent.irregularUpTo, capacity) == capacity;
    }
    if (++widenings_ > tensor()->rank()) node_.refuseUnbounded(next, "the size of a carried value");
    extent.irregularUpTo = next.bounds().max;
    return false;
  }
  if (step == extent.step) return true;
  const bool isInvariant = !step.dependsOn(index) && !b_.graph().binderOf(step);
  if (isInvariant && extent.step == 0) {
    // Two dimensions that are equal in any run that works. The Loop requires that of them.
    if (step.bounds().min < 0 && equal(step, 0) != 0) return true;
    if (step.bounds().min >= 0) {
      extent.step = step;
      return false;
    }
  }
  extent.irregularUpTo = std::max<int64_t>(first.bounds().max, 1);
  return false;
}

void LoopVariable::write(Expr index, const OnnxValue& next, Builder::LoopValues& values) {
  if (role_ == Role::Carried) pack(std::get<Value>(unwrap(next)), values.carried);
  if (role_ != Role::Appended) return;
  const auto& added = std::get<Sequence>(next);
  paddedAxes_.reset();
  if (!added.isEmptyList()) writeItems(index, asStack(b_, added), values.stacked);
}

// An iteration stacks its items, then their sizes on each padded axis, then their number if that
// varies.
void LoopVariable::writeItems(Expr index, Sequence items, Values& stacked) {
  Shape shape = items.stacked->shape();
  for (Expr& extent : shape) extent = inEveryIteration(extent, index, tripCount_);
  items.stacked = b_.conform(items.stacked, shape, "an item's extents in each iteration");
  const auto roomFor = [&](Expr extent) {
    if (!extent.dependsOn(index) && !b_.graph().binderOf(extent)) return extent;
    if (!padsItems_)
      refuse("the items that it appends to a sequence differ from iteration to iteration");
    return Expr(extent.bounds().max);
  };
  for (int axis = 1; axis < std::ssize(shape); ++axis) {
    const Expr capacity = roomFor(shape[axis]);
    if (capacity != shape[axis]) items = withRoom(b_, items, axis, capacity);
  }
  const Expr count = roomFor(shape[0]);
  const auto add = [&](Value rows) {
    stacked.push_back(b_.padAxis(rows, 0, 0, count - rows->shape()[0]));
  };
  add(items.stacked);
  Axes& axes = paddedAxes_.emplace();
  for (const auto& [axis, sizes] : items.sizes) {
    axes.push_back(axis);
    add(sizes);
  }
  if (count == shape[0]) return;
  axes.push_back(0);
  stacked.push_back(b_.dimension(shape[0]));
}

Sequence LoopVariable::readItems(Cursor& stacked) {
  const Expr capacity = (*stacked)->shape()[1];
  Sequence items{.stacked = mergeAxes(b_, *stacked++, 0)};
  for (int axis : *paddedAxes_) {
    if (axis > 0) {
      items.sizes[axis] = mergeAxes(b_, *stacked++, 0);
      continue;
    }
    const Value counts = *stacked++;
    const Expr total =
        b_.bindDim(b_.reduce(Opcode::Add, counts, {0}), "items", {0, items.length().bounds().max});
    const Value kept = unpaddedPositions(b_, counts, capacity, total);
    items.stacked = b_.gather(items.stacked, kept, 0);
    for (auto& entry : items.sizes) entry.second = b_.gather(entry.second, kept, 0);
  }
  return items;
}

OnnxValue LoopVariable::leave(Expr done, Cursor& carried, Cursor& stacked) {
  if (role_ != Role::Appended) return read(done, carried);
  return paddedAxes_ ? joined(b_, std::get<Sequence>(initial_), readItems(stacked)) : initial_;
}

}  // namespace salicon::frontend
