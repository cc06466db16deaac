#include "ir/graph/view.h"

#include "ir/support/error.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

/// Maps each run of axes that the reshape splits or merges by itself. An axis that it leaves alone
/// keeps its coordinate, even where that lies in padding and so outside the axis.
Coordinates unreshape(const Coordinates& position, std::span<const Expr> result,
                      std::span<const Expr> source) {
  Coordinates coordinates;
  size_t resultStart = 0;
  const auto closeRun = [&](size_t resultEnd, size_t sourceEnd) {
    const size_t length = resultEnd - resultStart;
    const Expr index = flatten(std::span(position).subspan(resultStart, length),
                               result.subspan(resultStart, length));
    const auto run = source.subspan(coordinates.size(), sourceEnd - coordinates.size());
    for (Expr coordinate : unflatten(index, run)) coordinates.push_back(coordinate);
    resultStart = resultEnd;
  };
  for (size_t resultEnd = 1; resultEnd < result.size(); ++resultEnd) {
    const Expr count = elementCount(result.first(resultEnd));
    for (size_t sourceEnd = coordinates.size() + 1; sourceEnd < source.size(); ++sourceEnd) {
      if (elementCount(source.first(sourceEnd)) != count) continue;
      closeRun(resultEnd, sourceEnd);
      break;
    }
  }
  closeRun(result.size(), source.size());
  return coordinates;
}

}  // namespace

Shape resultShape(const ViewStep& step, const Shape& source) {
  Shape shape = source;
  std::visit(Overloaded{
                 [&](const Reshape& reshape) { shape = reshape.shape; },
                 [&](const Permute& permute) { shape = pick(source, permute.order); },
                 [&](const Slice& slice) { shape.at(slice.axis) = slice.count; },
                 [&](const Pad& pad) {
                   for (size_t axis = 0; axis < shape.size(); ++axis) {
                     shape[axis] = pad.before.at(axis) + source[axis] + pad.after.at(axis);
                   }
                 },
                 [&](const Broadcast& broadcast) { shape = broadcast.shape; },
                 [&](const Window& window) {
                   const int64_t span = (window.size - 1) * window.dilation + 1;
                   shape.at(window.axis) = floorDiv(source[window.axis] - span, window.stride) + 1;
                   shape.emplace_back(window.size);
                 },
             },
             step);
  return shape;
}

SourcePosition sourcePosition(const ViewStep& step, const Shape& source,
                              const Coordinates& position) {
  Coordinates at = position;
  Expr inside = always();
  std::visit(
      Overloaded{
          [&](const Reshape& reshape) { at = unreshape(position, reshape.shape, source); },
          [&](const Permute& permute) { at = pick(position, inversePermutation(permute.order)); },
          [&](const Slice& slice) { at[slice.axis] = slice.start + at[slice.axis] * slice.step; },
          [&](const Pad& pad) {
            for (size_t axis = 0; axis < at.size(); ++axis) {
              at[axis] = at[axis] - pad.before[axis];
              if (pad.before[axis] != 0) inside = both(inside, lessEqual(0, at[axis]));
              if (pad.after[axis] != 0) inside = both(inside, less(at[axis], source[axis]));
            }
          },
          [&](const Broadcast& broadcast) {
            for (size_t axis = 0; axis < at.size(); ++axis) {
              if (source[axis] != broadcast.shape[axis]) at[axis] = 0;
            }
          },
          [&](const Window& window) {
            at[window.axis] = at[window.axis] * window.stride + at.back() * window.dilation;
            at.pop_back();
          },
      },
      step);
  return {std::move(at), inside};
}

bool isInvertible(const ViewStep& step) {
  return std::holds_alternative<Reshape>(step) || std::holds_alternative<Permute>(step);
}

ViewStep inverse(const ViewStep& step, const Shape& source) {
  expect(isInvertible(step), "this view has no inverse");
  if (const auto* permute = std::get_if<Permute>(&step)) {
    return Permute{inversePermutation(permute->order)};
  }
  return Reshape{source};
}

bool repeatsElements(const ViewStep& step) {
  if (const auto* window = std::get_if<Window>(&step)) {
    return (window->size - 1) * window->dilation >= window->stride;
  }
  return std::holds_alternative<Broadcast>(step);
}

}  // namespace salicon
