#include "backend/common/writer.h"

#include <algorithm>
#include <limits>
#include <set>

namespace salicon {

Writer::Writer(kernel::Builder& b, Reader& reader, const Group& group)
    : b_(b), reader_(reader), group_(group) {
  std::set<Value> epilogue{group.anchor};
  for (Value node : group.nodes) {
    if (std::ranges::any_of(node->operands, [&](Value in) { return epilogue.contains(in); })) {
      epilogue.insert(node);
      if (node->as<View>()) views_.push_back(node);
    }
  }
}

MaskedIndex Writer::toResult(MaskedIndex maskedIndex) const {
  for (Value view : views_) {
    if (const auto* crop = view->asView<Slice>()) {
      maskedIndex.mask = both(maskedIndex.mask, less(maskedIndex.at[crop->axis], crop->count));
      continue;
    }
    const ViewStep back = inverse(view->as<View>()->step, view->operands[0]->shape());
    maskedIndex.at = sourcePosition(back, view->shape(), maskedIndex.at).coordinates;
  }
  if (const auto* stack = group_.results[0]->as<Stack>())
    maskedIndex.at.insert(maskedIndex.at.begin(), stack->index);
  return maskedIndex;
}

void Writer::write(const MaskedIndex& maskedIndex, std::optional<kernel::Vector> anchor) {
  compute(maskedIndex, anchor)();
}

std::function<void()> Writer::compute(const MaskedIndex& maskedIndex,
                                      std::optional<kernel::Vector> anchor) {
  const MaskedIndex target = toResult(maskedIndex);
  return
      [this, target,
       results = reader_.computeResults(group_.epilogueResults(), target, group_.anchor, anchor)] {
        for (size_t i = 0; i < results.size(); ++i) store(group_.results[i], target, results[i]);
      };
}

void Writer::store(Value result, const MaskedIndex& maskedIndex, const kernel::Vector& elements) {
  const kernel::Address address = reader_.addressOf(result, maskedIndex);
  b_.store(address, cast(elements, b_.array(address.array).dtype));
}

const Shape& Writer::shape() const {
  if (group_.anchor) return group_.anchor->shape();
  const Value result = group_.results[0];
  return (result->as<Stack>() ? result->operands[0] : result)->shape();
}

int64_t Writer::strideAlong(int axis) const {
  if (shape()[axis] == 1) return std::numeric_limits<int64_t>::max();
  MaskedIndex step{Coordinates(shape().size())};
  step.at[axis] = 1;
  MaskedIndex inResult = toResult(step);
  if (group_.results[0]->as<Stack>()) inResult.at[0] = 0;
  return reader_.addressOf(group_.results[0], inResult).offset.bounds().max;
}

Axes Writer::traversal() const {
  Axes order = allAxes(static_cast<int>(shape().size()));
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return strideAlong(axis); });
  return order;
}

}  // namespace salicon
