#include "passes/memory_limit/spans.h"

#include <algorithm>

#include "ir/support/overloaded.h"
#include "passes/loops/separable.h"

namespace salicon {
namespace {

/// Quotients of the index cancel only iteration by iteration.
Interval boundsOverIterations(Expr expr, Expr index) {
  constexpr int64_t kMostIterationsTried = 4096;
  if (!expr.dependsOn(index) || index.bounds().max > kMostIterationsTried) return expr.bounds();
  Interval all = substitute(expr, index, 0).bounds();
  for (int64_t iteration = 1; iteration <= index.bounds().max; ++iteration) {
    const auto [least, most] = substitute(expr, index, iteration).bounds();
    all = {std::min(all.min, least), std::max(all.max, most)};
  }
  return all;
}

Span throughReshape(Expr sourceExtent, Expr extent, const Span& span) {
  if (const std::optional<Expr> inner = exactQuotient(sourceExtent, extent)) {
    return {span.start * *inner, span.count * *inner, span.mayOverhang};
  }
  const Expr inner = exactQuotient(extent, sourceExtent).value();
  const Expr skipped = mod(span.start, inner);
  return {floorDiv(span.start, inner), ceilDiv(span.count + skipped.bounds().max, inner),
          span.mayOverhang || !skipped.isConstant()};
}

Span throughSlice(const Slice& slice, Expr sourceExtent, const Span& span) {
  const Span taken{slice.start + span.start * slice.step, (span.count - 1) * slice.step + 1};
  if (!span.mayOverhang) return taken;
  // What overhangs the slice must overhang the source too, or their pieces would be misaligned.
  const int64_t head = slice.start.bounds().max;
  const Expr tail = sourceExtent - slice.start - (slice.count - 1) * slice.step - 1;
  return {taken.start - head, taken.count + head + std::max<int64_t>(tail.bounds().max, 0), true};
}

}  // namespace

Piece Span::within(Expr extent) const {
  if (!mayOverhang) return {start, count};
  const Expr held = min(count, extent);
  return {max(min(start, extent - held), 0), held};
}

Span hull(const Span& lhs, const Span& rhs, Expr index) {
  const auto [least, most] = boundsOverIterations(rhs.start - lhs.start, index);
  const int64_t earlier = std::max<int64_t>(-least, 0);
  return {lhs.start - earlier, max(lhs.count, rhs.count + most) + earlier,
          lhs.mayOverhang || rhs.mayOverhang || least != most};
}

Span sourceSpan(const ViewStep& step, const Shape& source, int sourceAxis, int axis, Span span) {
  const Expr sourceExtent = source[sourceAxis];
  const Expr extent = resultShape(step, source)[axis];
  return std::visit(
      Overloaded{
          [&](const Reshape&) { return throughReshape(sourceExtent, extent, span); },
          [&](const Slice& slice) {
            return slice.axis == axis ? throughSlice(slice, sourceExtent, span) : span;
          },
          [&](const Pad& pad) -> Span {
            return {span.start - pad.before[axis], span.count,
                    span.mayOverhang || extent != sourceExtent};
          },
          [&](const Window& window) -> Span {
            if (window.axis != axis) return span;
            // The windows' first positions are a slice of those that leave room for a window.
            const int64_t reach = (window.size - 1) * window.dilation;
            Span taken = throughSlice({axis, 0, extent, window.stride}, sourceExtent - reach, span);
            taken.count = taken.count + reach;
            return taken;
          },
          [&](const auto&) { return span; },
      },
      step);
}

}  // namespace salicon
