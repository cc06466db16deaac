// Each result's axis is padded to whole slices, so a ragged last slice is one more case of padding:
// a stacked result is cropped after the loop, and the terms of a sum are padded with its identity.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "ir/support/overloaded.h"
#include "passes/lowering/passes.h"
#include "passes/memory_limit/follow_axis.h"
#include "passes/memory_limit/spans.h"
#include "passes/memory_limit/tiled_region.h"

namespace salicon {
namespace {

Opcode combinerOf(Value sum) {
  return sum->as<Reduce>() ? sum->as<Reduce>()->combiner : Opcode::Add;
}

/// Like Builder's, but with no shape guards: what held for the whole holds for each slice.
Value viewOf(Graph& graph, Value source, ViewStep step, const Attributes& attributes) {
  const Shape shape = resultShape(step, source->shape());
  const auto* slice = std::get_if<Slice>(&step);
  const auto* permute = std::get_if<Permute>(&step);
  const bool moves = (slice && (slice->start != 0 || slice->step != 1)) ||
                     (permute && permute->order != allAxes(source->rank()));
  if (!moves && shape == source->shape()) return source;
  return graph.append(View{std::move(step)}, {source}, {source->dtype(), shape}, attributes);
}

/// How many positions of each result an iteration gives, and how many iterations that takes.
struct Tiling {
  std::map<Value, Expr> sizes;
  Expr count = 0;
  Expr index;

  Tiling(const TiledRegion& region, int64_t size, int trade) {
    const Expr shortest = region.extent();
    for (Value result : region.results) {
      const Expr extent = region.extentOf(result);
      const std::optional<Expr> ratio = exactQuotient(extent, shortest);
      sizes[result] =
          ratio ? *ratio * size : ceilDiv(extent.bounds().max * size, shortest.bounds().max);
      count = max(count, ratio ? ceilDiv(shortest, size) : ceilDiv(extent, sizes[result]));
    }
    index = Expr::symbol(fmt::format("slice#{}", trade), {0, count.bounds().max - 1});
  }

  Span spanOf(Value result) const { return {index * sizes.at(result), sizes.at(result)}; }

  /// Pads one axis of `value`, which is the result or an operand of its sum, to whole slices.
  Pad paddingOf(Value result, Value value, int axis, const Scalar& fill) const {
    Pad pad{Shape(value->rank(), 0), Shape(value->rank(), 0), fill};
    pad.after[axis] = count * sizes.at(result) - value->shape()[axis];
    return pad;
  }
};

/// Builds the loop's body. Its inputs are the running sums, and then what it captures.
class Body {
 public:
  Body(const Graph& graph, const TiledRegion& region, const Tiling& tiling,
       const ValueMap<Axes>& layouts)
      : region_(region),
        tiling_(tiling),
        layouts_(layouts),
        isRepeatable_(findRepeatable(graph)),
        spans_(graph),
        slices_(graph),
        wholes_(graph) {
    for (Value node : graph.nodes() | std::views::reverse) {
      if (region.cuts[node]) spreadSpans(node);
    }
    std::vector<Value> totals;
    for (Value result : region.results) {
      if (region.cuts[result]->axis) continue;
      totals.push_back(input({computeType(result->dtype()), result->shape()}, result->attributes));
    }
    std::map<Value, Value> outputs;
    for (size_t sum = 0; Value node : graph.nodes()) {
      if (!region.cuts[node]) continue;
      if (spans_[node]) slices_[node] = sliceOf(node);
      if (!tiling.sizes.contains(node)) continue;
      outputs[node] = region.cuts[node]->axis ? rowOf(node) : accumulate(node, totals[sum++]);
    }
    for (int sum = 0; Value result : region.results) {
      body->addOutput("", outputs[result],
                      region.cuts[result]->axis ? std::nullopt : std::optional(sum++));
    }
  }

  /// The order in which a stacked result is held: the sliced axis outermost, so that the slices
  /// join by a reshape, and the rest as its readers like.
  Axes stackOrder(Value result) const {
    Axes order = layouts_[result];
    const auto sliced = std::ranges::find(order, *region_.cuts[result]->axis);
    std::rotate(order.begin(), sliced, sliced + 1);
    return order;
  }

  /// A body takes its inputs to be row-major, so a value is handed in as it lies in memory.
  Axes captureOrder(Value value) const {
    return value->as<Result>() ? allAxes(value->rank()) : layouts_[value];
  }

  std::shared_ptr<Graph> body = std::make_shared<Graph>();
  std::vector<Value> captures;

 private:
  void want(Value value, const Span& span) {
    if (!region_.cuts[value]) return;
    spans_[value] = spans_[value] ? hull(*spans_[value], span, tiling_.index) : span;
  }

  void spreadSpans(Value node) {
    const Cut& cut = *region_.cuts[node];
    const bool isResult = tiling_.sizes.contains(node);
    if (!isResult && !spans_[node]) return;
    const auto wantPadded = [&](Value value, int axis) {
      want(value, sourceSpan(tiling_.paddingOf(node, value, axis, {}), value->shape(), axis, axis,
                             tiling_.spanOf(node)));
    };
    if (cut.axis && isResult) wantPadded(node, *cut.axis);
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = cut.operands[i++];
      if (!axis) continue;
      if (!cut.axis) {
        wantPadded(operand, *axis);
      } else if (const auto* view = node->as<View>()) {
        want(operand, sourceSpan(view->step, operand->shape(), *axis, *cut.axis, *spans_[node]));
      } else {
        want(operand, *spans_[node]);
      }
    }
  }

  Value input(TensorType type, const Attributes& attributes) {
    return body->append(Input{std::to_string(body->inputs().size())}, {}, std::move(type),
                        attributes);
  }

  Value whole(Value value) {
    if (wholes_[value]) return wholes_[value];
    if (!isRepeatable_[value]) {
      captures.push_back(value);
      const Axes order = captureOrder(value);
      const Value given = input({value->dtype(), pick(value->shape(), order)}, value->attributes);
      return wholes_[value] =
                 viewOf(*body, given, Permute{inversePermutation(order)}, value->attributes);
    }
    std::vector<Value> operands = value->operands;
    for (Value& operand : operands) operand = whole(operand);
    return wholes_[value] = Builder(*body).copy(value, std::move(operands));
  }

  Value take(Value value, int axis, const Piece& piece) {
    const Expr held = slices_[value] ? spans_[value]->within(value->shape()[axis]).start : 0;
    return viewOf(*body, slices_[value] ? slices_[value] : whole(value),
                  Slice{axis, piece.start - held, piece.count}, value->attributes);
  }

  /// The piece of `span`, along `axis`, of a view of `source`.
  Value takeOfView(ViewStep step, Value source, int sourceAxis, int axis, const Span& span,
                   const Attributes& attributes) {
    const Expr extent = resultShape(step, source->shape())[axis];
    const Expr sourceExtent = source->shape()[sourceAxis];
    const Piece wanted = span.within(extent);
    // Padding and merged axes need a larger piece of the source, from which the result is cut.
    Piece taken = sourceSpan(step, source->shape(), sourceAxis, axis, span).within(sourceExtent);
    Expr start = taken.start;
    const auto takeExactly = [&] {
      const Span exact{wanted.start, wanted.count};
      taken = sourceSpan(step, source->shape(), sourceAxis, axis, exact).within(sourceExtent);
      start = wanted.start;
    };
    std::visit(Overloaded{
                   [&](Reshape& reshape) {
                     const bool splits = exactQuotient(sourceExtent, extent).has_value();
                     if (splits) takeExactly();
                     const Expr inner = splits ? 1 : exactQuotient(extent, sourceExtent).value();
                     reshape.shape[axis] = splits ? wanted.count : taken.count * inner;
                     start = start * inner;
                   },
                   [&](Slice& slice) {
                     takeExactly();
                     if (slice.axis == axis) slice = {axis, 0, wanted.count, slice.step};
                   },
                   [&](Broadcast& broadcast) { broadcast.shape[axis] = wanted.count; },
                   [&](Window&) { takeExactly(); },
                   [](auto&) {},
               },
               step);
    const Value shown = viewOf(*body, take(source, sourceAxis, taken), std::move(step), attributes);
    return viewOf(*body, shown, Slice{axis, wanted.start - start, wanted.count}, attributes);
  }

  Piece pieceOf(Value node) const {
    const Cut& cut = *region_.cuts[node];
    return spans_[node]->within(cut.body ? extentOfCut(node, cut) : node->shape()[*cut.axis]);
  }

  Value sliceOf(Value node) {
    const Cut& cut = *region_.cuts[node];
    const Piece piece = pieceOf(node);
    if (const auto* result = node->as<Result>()) {
      const Value loop = slices_[node->operands[0]];
      const Value all =
          body->append(*result, {loop}, resultType(loop, result->index), node->attributes);
      const Expr start = piece.start - pieceOf(node->operands[0]).start;
      return viewOf(*body, all, Slice{*cut.axis, start, piece.count}, node->attributes);
    }
    Shape shape = node->shape();
    shape[*cut.axis] = piece.count;
    if (const auto* view = node->as<View>()) {
      const Value source = node->operands[0];
      if (!cut.operands[0]) return viewOf(*body, whole(source), Broadcast{shape}, node->attributes);
      return takeOfView(view->step, source, *cut.operands[0], *cut.axis, *spans_[node],
                        node->attributes);
    }
    std::vector<Value> operands;
    for (size_t i = 0; Value operand : node->operands) {
      const std::optional<int> axis = cut.operands[i++];
      operands.push_back(axis ? take(operand, *axis, piece) : whole(operand));
    }
    if (cut.body) {
      return body->append(sliceLoop(node, cut, piece), operands, node->type, node->attributes);
    }
    if (const auto* composite = node->as<Composite>()) {
      Builder b(*body);
      b.setAttributes(node->attributes);
      return b.composite(composite->kind, std::move(operands));
    }
    return body->append(node->op, std::move(operands), {node->dtype(), shape}, node->attributes);
  }

  Value takePadded(Value result, Value value, int axis, const Scalar& fill) {
    return takeOfView(tiling_.paddingOf(result, value, axis, fill), value, axis, axis,
                      tiling_.spanOf(result), result->attributes);
  }

  Value rowOf(Value result) {
    const Value row =
        takePadded(result, result, *region_.cuts[result]->axis, Scalar::of(result->dtype(), 0));
    return viewOf(*body, row, Permute{stackOrder(result)}, result->attributes);
  }

  /// Partial sums are never rounded to a narrow type.
  Value accumulate(Value sum, Value total) {
    Builder b(*body);
    b.setAttributes(sum->attributes);
    std::vector<Value> terms;
    for (size_t i = 0; Value operand : sum->operands) {
      const int axis = *region_.cuts[sum]->operands[i++];
      const Scalar identity = identityOf(combinerOf(sum), operand->dtype());
      terms.push_back(b.cast(takePadded(sum, operand, axis, identity), total->dtype()));
    }
    return b.map(combinerOf(sum),
                 {body->append(sum->op, terms, total->type, sum->attributes), total});
  }

  const TiledRegion& region_;
  const Tiling& tiling_;
  const ValueMap<Axes>& layouts_;
  ValueMap<bool> isRepeatable_;
  ValueMap<std::optional<Span>> spans_;
  /// In the body: the piece of each value's span, and copies of what is not cut.
  ValueMap<Value> slices_;
  ValueMap<Value> wholes_;
};

/// The value that a loop's result stands for.
Value assemble(Builder& b, Value value, Value original, const TiledRegion& region,
               const Body& body) {
  const std::optional<int> axis = region.cuts[original]->axis;
  if (!axis) return b.cast(value, original->dtype());
  Shape joined(value->shape().begin() + 1, value->shape().end());
  joined[0] = joined[0] * value->shape()[0];
  const std::vector<ViewStep> steps = {Reshape{joined}, Slice{0, 0, original->shape()[*axis]},
                                       Permute{inversePermutation(body.stackOrder(original))}};
  for (const ViewStep& step : steps) value = viewOf(b.graph(), value, step, original->attributes);
  return value;
}

}  // namespace

Graph tileRegion(const Graph& graph, const TiledRegion& region, int64_t size, int trade) {
  const Tiling tiling(region, size, trade);
  const ValueMap<Axes> layouts = chooseLayouts(graph);
  const Body body(graph, region, tiling, layouts);
  const ValueMap<bool> isRepeatable = findRepeatable(graph);

  Graph result;
  Builder b(result);
  ValueMap<Value> twins(graph);
  ValueMap<Value> handed(graph);
  for (Value capture : body.captures) handed[capture] = capture;
  const auto copy = [&](Value node) {
    std::vector<Value> operands = twinsOf(node->operands, twins);
    // The region's work has no twin outside, and nor has a view of it that only it reads.
    if (std::ranges::count(operands, nullptr) != 0) return;
    twins[node] = b.copy(node, std::move(operands));
    if (!handed[node]) return;
    // Its other readers see it through the same order, so that it is stored once.
    b.setAttributes(node->attributes);
    handed[node] = b.permute(twins[node], body.captureOrder(node));
    twins[node] = b.permute(handed[node], inversePermutation(body.captureOrder(node)));
  };
  const Value last = region.results.back();
  const auto precedes = [&](Value node) { return node->id < last->id && !region.follows[node]; };
  for (Value node : graph.nodes() | std::views::filter(precedes)) copy(node);

  std::vector<Value> operands;
  for (Value sum : region.results) {
    if (region.cuts[sum]->axis) continue;
    b.setAttributes(sum->attributes);
    const Scalar identity = identityOf(combinerOf(sum), computeType(sum->dtype()));
    operands.push_back(b.broadcast(b.constant(Tensor::of(identity)), sum->shape()));
  }
  for (Value capture : body.captures) operands.push_back(handed[capture]);
  const Value loop = result.append(Loop{tiling.index, tiling.count, std::nullopt, body.body, trade},
                                   operands, noTensor(), last->attributes);
  for (int index = 0; Value original : region.results) {
    b.setAttributes(original->attributes);
    const Value value =
        result.append(Result{index}, {loop}, resultType(loop, index), original->attributes);
    twins[original] = assemble(b, value, original, region, body);
    ++index;
  }

  for (Value node : graph.nodes()) {
    if (!twins[node] && (!region.cuts[node] || isRepeatable[node])) copy(node);
  }
  copyOutputs(graph, twins, result);
  copyShapeGuards(graph, result);
  return withoutRedundantNodes(result);
}

}  // namespace salicon
