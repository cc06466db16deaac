#include "frontend/loop_variable.h"

#include <algorithm>
#include <utility>

namespace salicon::frontend {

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

void LoopVariable::pack(Value value, Values& carried) {
  Shape after;
  for (int axis = 0; axis < value->rank(); ++axis) {
    const Extent& extent = extents_[axis];
    const bool isFixed = !extent.irregularUpTo && extent.step == 0;
    after.push_back(isFixed ? 0 : extent.room - value->shape()[axis]);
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

void LoopVariable::enter(Expr turns, Values& carried) {
  if (role_ != Role::Carried) return;
  for (int axis = 0; axis < tensor()->rank(); ++axis) {
    Extent& extent = extents_[axis];
    extent.room = extent.irregularUpTo ? *extent.irregularUpTo
                                       : tensor()->shape()[axis] + extent.step * turns;
  }
  pack(tensor(), carried);
}

OnnxValue LoopVariable::read(Expr done, Cursor& carried) {
  if (role_ == Role::Unchanged) return current_ = initial_;
  if (role_ == Role::Appended) return current_ = Sequence{.followsEarlierTurns = true};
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
  return current_ = value;
}

std::optional<Elements> LoopVariable::stepsTo(Value next) const {
  const Value current = std::get<Value>(current_);
  const std::optional<Elements> before = node_.knownElements(current);
  std::optional<Elements> steps = node_.knownElements(next);
  if (!before || !steps || next->type != current->type) return std::nullopt;
  for (size_t i = 0; i < steps->size(); ++i) (*steps)[i] = (*steps)[i] - (*before)[i];
  return isStatic(*steps) ? steps : std::nullopt;
}

bool LoopVariable::confirm(Expr index, const OnnxValue& next) {
  if (role_ == Role::Unchanged && next == current_) return true;
  if (next.index() != initial_.index())
    refuse("a carried value changes between a tensor, a sequence and an empty optional");
  if (const auto* sequence = std::get_if<Sequence>(&next)) {
    if (std::exchange(role_, Role::Appended) == Role::Unchanged) return false;
    if (!sequence->followsEarlierTurns) refuse("a carried sequence is replaced, not appended to");
    appended_ = sequence->items.size();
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
  const Expr step = next - std::get<Value>(current_)->shape()[axis];
  if (extent.irregularUpTo) {
    if (next.bounds().max <= *extent.irregularUpTo) return true;
    if (const std::optional<int64_t> limit = node_.extentLimit()) {
      const int64_t room = std::max(*limit, first.bounds().max);
      return std::exchange(extent.irregularUpTo, room) == room;
    }
    if (++widenings_ > tensor()->rank()) node_.refuseUnbounded(next, "the size of a carried value");
    extent.irregularUpTo = next.bounds().max;
    return false;
  }
  if (step == extent.step) return true;
  const bool isSameEachTurn = !step.dependsOn(index) && !b_.graph().binderOf(step);
  if (isSameEachTurn && extent.step == 0) {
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

void LoopVariable::write(const OnnxValue& next, Builder::LoopValues& values) {
  if (role_ == Role::Carried) pack(std::get<Value>(next), values.carried);
  if (role_ == Role::Appended && appended_ > 0) {
    values.stacked.push_back(Sequence{std::get<Sequence>(next).items}.stack(b_));
  }
}

OnnxValue LoopVariable::leave(Expr done, Cursor& carried, Cursor& stacked) {
  if (role_ != Role::Appended) return read(done, carried);
  if (appended_ == 0) return initial_;
  Shape shape = (*stacked)->shape();
  shape[1] = shape[0] * shape[1];
  shape.erase(shape.begin());
  const Value added = b_.reshape(*stacked++, shape);
  const Sequence& earlier = std::get<Sequence>(initial_);
  return Sequence{.stacked =
                      earlier.length() == 0 ? added : b_.concat({earlier.stack(b_), added}, 0)};
}

}  // namespace salicon::frontend
