#include <algorithm>
#include <bit>
#include <map>

#include "ir/eval/evaluator.h"
#include "ir/eval/weight_properties.h"
#include "ir/graph/contraction.h"
#include "ir/graph/recurrence.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

/// The operand's axes in the order of the given labels, after those of extent 1.
Axes axesInOrder(const Axes& operandLabels, std::initializer_list<Axes> groups) {
  Axes order;
  for (const Axes& labels : groups) {
    for (int label : labels) {
      order.push_back(std::ranges::find(operandLabels, label) - operandLabels.begin());
    }
  }
  for (int axis = 0; axis < std::ssize(operandLabels); ++axis) {
    if (!contains(order, axis)) order.insert(order.begin(), axis);
  }
  return order;
}

Value storeAs(Builder& b, Value value, DType dtype) {
  return b.cast(b.materialize(b.cast(value, dtype)), value->dtype());
}

/// Stores a [batch, N, K] value in whole panels, and returns a view of it as it was.
Value storeInPanels(Builder& b, Value matrices, const Panel& panel, DType dtype) {
  const Shape& shape = matrices->shape();
  const Expr across = ceilDiv(shape[1], panel.n);
  const Expr deep = ceilDiv(shape[2], panel.k);
  const Shape padded{shape[0], across * panel.n, deep * panel.k};
  const Axes swapMiddle{0, 1, 3, 2, 4};

  Value value = b.pad(matrices, {0, 0, 0}, {0, padded[1] - shape[1], padded[2] - shape[2]});
  value = b.reshape(value, {shape[0], across, panel.n, deep, panel.k});
  value = b.permute(storeAs(b, b.permute(value, swapMiddle), dtype), swapMiddle);
  return b.slice(b.slice(b.reshape(value, padded), 1, 0, shape[1]), 2, 0, shape[2]);
}

/// Stores an operand of a contraction, or a constant of its shape, as its kernel reads it.
class Packer {
 public:
  Packer(Builder& b, Value node)
      : b_(b), contract_(*node->as<Contract>()), needs_(needsOf(node, 1)), parts_(node) {
    // Without panels, put innermost the axis that the kernel vectorises.
    const bool isAlongBatch = needs_.innermost
                                  ? contains(parts_.batch, contract_.rhs[*needs_.innermost])
                                  : parts_.isBatchInnermost();
    order_ = !needs_.panel && isAlongBatch
                 ? axesInOrder(contract_.rhs, {parts_.n, parts_.k, parts_.batch})
                 : axesInOrder(contract_.rhs, {parts_.batch, parts_.n, parts_.k});
  }

  Value pack(Value operand) {
    if (needs_.isComputed) return packWeightsOf(operand, {});
    // Quantised weights stay as narrow as they came, and widen in registers.
    const DType original = originalType(operand);
    const bool keepsType =
        !isFloat(contract_.operandType) || bytesOf(original) < bytesOf(contract_.operandType);
    const DType dtype = keepsType ? original : contract_.operandType;
    const Value ordered = b_.permute(operand, order_);
    if (!needs_.panel) return unordered(storeAs(b_, ordered, dtype));
    const Value matrices = b_.reshape(
        ordered, {parts_.count(parts_.batch), parts_.count(parts_.n), parts_.count(parts_.k)});
    return unordered(
        b_.reshape(storeInPanels(b_, matrices, *needs_.panel, dtype), ordered->shape()));
  }

 private:
  Value unordered(Value value) { return b_.permute(value, inversePermutation(order_)); }

  /// Moves `views` through the Maps of `value` to its weights, and packs each of those.
  Value packWeightsOf(Value value, const std::vector<Value>& views) {
    Value& packed = packed_[{value, views}];
    if (packed) return packed;
    Viewed viewed(value);
    viewed.views.insert(viewed.views.begin(), views.begin(), views.end());
    const Value source = viewed.source;
    if (const Value constant = keptConstant(source); constant->foldable) {
      const Value weight = packWeight(viewed.of(b_, constant));
      return packed = weight ? weight : viewed.of(b_, source);
    }
    std::vector<Value> operands = source->operands;
    for (Value& operand : operands) operand = packWeightsOf(operand, viewed.views);
    return packed = b_.mapLike(source, std::move(operands));
  }

  /// Stores once what repeats along the batch or in blocks of terms, as the scales of quantised
  /// weights do. Null for a weight that is the same in all columns, which needs no panels.
  Value packWeight(Value weight) {
    const Value ordered = b_.permute(weight, order_);
    const Expr columns = parts_.count(parts_.n);
    const Expr depth = parts_.count(parts_.k);
    Shape whole = pick(parts_.extents, parts_.batch);
    whole.insert(whole.end(), {columns, depth});
    Value value = b_.reshape(ordered, whole);
    const int last = value->rank() - 1;

    const Coordinates position = anyPosition(whole);
    const Expr index = Viewed(value).sourceIndex(position);
    if (!index.dependsOn(position[last - 1])) return nullptr;
    for (int axis = 0; axis < last - 1; ++axis) {
      if (!index.dependsOn(position[axis])) value = b_.slice(value, axis, 0, 1);
    }
    const int64_t block = blockSizeAlongK(index, position[last], depth.value());
    const Expr blocks = ceilDiv(depth, block);
    value = b_.slice(value, last, 0, blocks, block);

    // The codes that share a byte must be of one column, for a vector of columns to be contiguous.
    // Of one for each block there are few, and they get a byte each.
    const DType dtype = weight->dtype();
    const Shape once = value->shape();
    if (block > 1 && isSubByte(dtype)) value = b_.bitcast(value, DType::U8);
    Panel panel = *needs_.panel;
    panel.k = block > 1 ? 1 : std::max<int64_t>(panel.k, 8 / bitsOf(dtype));
    value = b_.reshape(value, {elementCount(std::span(once).first(last - 1)), columns, blocks});
    value = b_.bitcast(storeInPanels(b_, value, panel, value->dtype()), dtype);
    value = repeatBlocks(b_, b_.reshape(value, once), last, block, depth);
    return unordered(b_.reshape(b_.broadcast(value, whole), ordered->shape()));
  }

  /// The length of the aligned runs of `term` over which `index` stays the same.
  static int64_t blockSizeAlongK(Expr index, Expr term, int64_t depth) {
    if (!index.dependsOn(term)) return depth;
    for (auto block = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(depth))); block > 1;
         block /= 2) {
      const Expr run = Expr::symbol("%run", {0, (depth - 1) / block});
      const Expr within = Expr::symbol("%within", {0, block - 1});
      if (!substitute(index, term, run * block + within).dependsOn(within)) return block;
    }
    return 1;
  }

  Builder& b_;
  const Contract& contract_;
  OperandNeeds needs_;
  Contraction parts_;
  /// Of the operand's axes, from outermost in memory to innermost.
  Axes order_;
  std::map<std::pair<Value, std::vector<Value>>, Value> packed_;
};

Value packLhs(Builder& b, Value node, Value lhs) {
  const Contraction parts(node);
  const Axes order = axesInOrder(node->as<Contract>()->lhs, {parts.batch, parts.m, parts.k});
  const Value ordered = b.permute(lhs, order);
  const Value matrices =
      b.reshape(ordered, {parts.count(parts.batch), parts.count(parts.m), parts.count(parts.k)});
  const Value stored = storeInPanels(b, matrices, needsOf(node, 0).panel.value(), lhs->dtype());
  return b.permute(b.reshape(stored, ordered->shape()), inversePermutation(order));
}

Value packRecurrentWeights(Builder& b, Value node, std::vector<Value> operands) {
  const Recurrence& layer = *node->asComposite<Recurrence>();
  for (size_t direction = 0; direction < layer.directions.size(); ++direction) {
    const size_t position = operandsOf(layer, operands, direction).first + 1;
    Value& weights = operands[position];
    const DType original = originalType(weights);
    const DType dtype = isNarrowFloat(original) ? original : layer.operandType;
    if (const std::optional<Panel> panel = needsOf(node, position).panel) {
      weights = storeInPanels(b, weights, *panel, dtype);
    } else if (weights->foldable) {
      weights = storeAs(b, weights, dtype);
    }
  }
  return b.copy(node, std::move(operands));
}

/// Whether a constant matrix, with its axes in this order, is the same as another.
bool areEqual(Value table, const Axes& order, Value weights) {
  if (!table->foldable || !weights->foldable || table->dtype() != weights->dtype()) return false;
  Graph scratch;
  Builder b(scratch);
  const Value ordered = b.permute(b.constant(foldedConstant(table)), order);
  return relyOn({WeightProperty::Equal}, {ordered, weights});
}

/// The order that takes a table's axes to those of a matmul's weights, if they are the same, as an
/// embedding and the output layer that is tied to it are.
std::optional<Axes> orderIfTied(Value table, Value matmul) {
  const Value weights = matmul->operands[1];
  if (weights->rank() != 2) return std::nullopt;
  const Contraction parts(matmul);
  if (parts.n.size() != 1 || parts.k.size() != 1) return std::nullopt;
  const bool transposes = matmul->as<Contract>()->rhs[0] != parts.n[0];
  const Axes order = transposes ? Axes{1, 0} : Axes{0, 1};
  const Shape& shape = table->shape();
  if (pick(shape, order) != weights->shape()) return std::nullopt;
  // Quantised weights are computed from several tables, and are known by their shape alone. They
  // are packed exactly, so a wrong guess only slows the lookup.
  const bool isTied = needsOf(matmul, 1).isComputed
                          ? keptConstant(Viewed(table).source)->as<Constant>() &&
                                shape[0].value() > 2 * shape[1].value()
                          : areEqual(table, order, weights);
  return isTied ? std::optional(order) : std::nullopt;
}

/// Packs a table as the weights that it is tied to will be, so that the library holds one copy.
Value lookUpInPacked(Builder& b, Value node, const std::vector<Value>& operands,
                     const std::vector<Value>& matmuls) {
  const Value table = node->operands[0];
  const auto isPad = [](Value view) { return view->asView<Pad>() != nullptr; };
  if (std::ranges::any_of(Viewed(table).views, isPad)) return nullptr;
  if (node->foldable || node->attributes.keepsFp32 || table->rank() != 2 || !isFromWeights(table) ||
      elementCount(table->shape()) == 0) {
    return nullptr;
  }
  for (Value matmul : matmuls) {
    const std::optional<Axes> order = orderIfTied(table, matmul);
    if (!order) continue;
    // Replaceable weights share a buffer only if they are made alike.
    const Value weights = matmul->operands[1];
    const Value packed =
        Packer(b, matmul).pack(weights->isReplaceable ? b.constant(foldedConstant(weights))
                                                      : b.permute(operands[0], *order));
    return b.copy(node, {b.permute(packed, *order), operands[1]});
  }
  return nullptr;
}

}  // namespace

Graph packOperands(const Graph& graph) {
  std::vector<Value> matmuls;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(matmuls),
                       [](Value node) { return node->as<Contract>() && !node->foldable; });
  // Later slices of weights that a kernel computes read the packed ones, and need no copy.
  ValueMap<Value> packed(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (node->asView<Slice>() && packed[node->operands[0]]) {
      return b.copy(node, {packed[node->operands[0]]});
    }
    if (const auto* gather = node->as<Gather>(); gather && gather->axis == 0) {
      return lookUpInPacked(b, node, operands, matmuls);
    }
    if (node->asComposite<Recurrence>()) return packRecurrentWeights(b, node, operands);
    if (!node->as<Contract>() || node->foldable) return nullptr;
    const Value lhs = needsOf(node, 0).panel ? packLhs(b, node, operands[0]) : operands[0];
    // Only panels repay a copy at run time.
    if (!needsOf(node, 1).panel && !node->operands[1]->foldable)
      return b.copy(node, {lhs, operands[1]});
    const Value rhs = Packer(b, node).pack(operands[1]);
    if (needsOf(node, 1).isComputed) packed[node->operands[1]] = rhs;
    return b.copy(node, {lhs, rhs});
  });
}

}  // namespace salicon
