#include "passes/loops/iterations.h"

#include <algorithm>

#include "ir/graph/axes.h"
#include "ir/graph/rewrite.h"
#include "ir/support/overloaded.h"
#include "passes/loops/first_axis.h"

namespace salicon {
namespace {

bool mentionsBoundSymbol(Value node, const Graph& body) {
  return std::ranges::any_of(symbolsOf(node), [&](Expr symbol) { return body.binderOf(symbol); });
}

bool isLoopInvariant(Value node, const Loop& loop) {
  return std::ranges::count(symbolsOf(node), loop.index) == 0 &&
         !mentionsBoundSymbol(node, *loop.body);
}

}  // namespace

bool isCounted(const Loop& loop) { return !loop.condition && !loop.index.isConstant(); }

int64_t rowStep(Value node, const Loop& loop, const ValueMap<Varies>& varies) {
  const auto* slice = node->asView<Slice>();
  if (!slice || slice->count != 1 || varies[node->operands[0]] != Varies::Never ||
      loop.index.isConstant() || mentionsBoundSymbol(node, *loop.body)) {
    return 0;
  }
  return strideOf(slice->start, loop.index).value_or(0);
}

bool hasOneShape(Value value, const Loop& loop) {
  return std::ranges::none_of(value->shape(), [&](Expr extent) {
    return extent.dependsOn(loop.index) || loop.body->binderOf(extent);
  });
}

bool canStack(Value node, const Loop& loop) {
  const auto isAlike = [&](Value operand) { return hasOneShape(operand, loop); };
  return (node->as<Map>() || node->as<View>() || node->as<Concat>() || node->as<Reduce>() ||
          node->as<Contract>() || node->as<Materialize>()) &&
         isLoopInvariant(node, loop) && std::ranges::all_of(node->operands, isAlike);
}

ValueMap<Varies> classify(const Loop& loop) {
  const Graph& body = *loop.body;
  ValueMap<Varies> varies(body, Varies::Never);
  for (int i = 0; Value input : body.inputs()) {
    if (body.replacementOf(i++)) varies[input] = Varies::Otherwise;
  }
  for (Value node : body.nodes()) {
    if (node->as<Input>()) continue;
    Varies own = Varies::Never;
    for (Value operand : node->operands) own = std::max(own, varies[operand]);
    const bool mayLeave = !node->as<Check>() && !node->as<Custom>() && !node->as<BindDim>() &&
                          !node->hasBodies() && isLoopInvariant(node, loop);
    if (!mayLeave || (own == Varies::ByIndex && !canStack(node, loop))) own = Varies::Otherwise;
    varies[node] = rowStep(node, loop, varies) != 0 ? Varies::ByIndex : own;
  }
  return varies;
}

int64_t bytesForAnIteration(const Loop& loop) {
  constexpr int64_t kAlwaysAffordable = 16 << 20;
  int64_t held = 0;
  for (Value node : loop.body->nodes()) {
    if (!node->as<Input>() && !node->as<Constant>()) continue;
    held += std::min(maxBytes(node->type), INT64_MAX / 4 - held);
  }
  return std::max(kAlwaysAffordable, 2 * held) / std::max<int64_t>(loop.tripCount.bounds().max, 1);
}

bool commutesWithSums(Value node) {
  const auto* reduce = node->as<Reduce>();
  const auto* pad = node->asView<Pad>();
  if (pad) return pad->fill == Scalar::of(node->dtype(), 0);
  return node->isMap(Opcode::Add) || node->as<View>() ||
         (reduce && reduce->combiner == Opcode::Add);
}

AllIterations::AllIterations(Builder& b, const Loop& loop, const std::vector<Value>& operands)
    : b_(b), loop_(loop), varies_(classify(loop)) {
  for (size_t i = 0; i < operands.size(); ++i) built_[loop.body->inputs()[i]] = operands[i];
}

Value AllIterations::build(Value node) {
  if (const auto found = built_.find(node); found != built_.end()) return found->second;
  std::vector<Value> operands = node->operands;
  for (Value& operand : operands) operand = build(operand);
  b_.setAttributes(node->attributes);
  return built_[node] =
             varies_[node] == Varies::Never ? b_.copy(node, operands) : stackedLike(node, operands);
}

Value AllIterations::stack(Value node) {
  return b_.broadcast(build(node), prefixed(loop_.tripCount, node->shape()));
}

Value AllIterations::sum(Value node) {
  const bool isOpen = !built_.contains(node) && canStack(node, loop_);
  std::vector<Value> operands = node->operands;
  if (isOpen && commutesWithSums(node)) {
    for (Value& operand : operands) operand = sum(operand);
    return b_.copy(node, std::move(operands));
  }
  if (const auto* contract = node->as<Contract>(); contract && isOpen) {
    for (Value& operand : operands) operand = stack(operand);
    b_.setAttributes(node->attributes);
    const int iteration = node->rank();
    return b_.contract(operands[0], prefixed(iteration, shifted(contract->lhs, iteration)),
                       operands[1], prefixed(iteration, shifted(contract->rhs, iteration)),
                       node->rank());
  }
  return b_.reduce(Opcode::Add, stack(node), {0});
}

Value AllIterations::stackedLike(Value node, std::vector<Value> operands) {
  if (const int64_t step = rowStep(node, loop_, varies_)) return rows(node, operands[0], step);
  if (const auto* view = node->as<View>()) {
    return b_.view(operands[0], stackedStep(view->step, loop_.tripCount));
  }
  if (const auto* reduce = node->as<Reduce>()) {
    return b_.reduce(reduce->combiner, operands[0], shifted(reduce->axes));
  }
  if (const auto* contract = node->as<Contract>()) {
    const auto labelsOf = [&](int operand, const Axes& labels) {
      const bool hasIterations = varies_[node->operands[operand]] != Varies::Never;
      return hasIterations ? prefixed(0, shifted(labels)) : shifted(labels);
    };
    return b_.contract(operands[0], labelsOf(0, contract->lhs), operands[1],
                       labelsOf(1, contract->rhs), node->rank() + 1);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = b_.broadcast(operands[i], prefixed(loop_.tripCount, node->operands[i]->shape()));
  }
  if (const auto* concat = node->as<Concat>()) return b_.concat(operands, concat->axis + 1);
  return b_.graph().append(node->op, operands,
                           {node->dtype(), prefixed(loop_.tripCount, node->shape())},
                           node->attributes);
}

Value AllIterations::rows(Value node, Value source, int64_t step) {
  const Slice& slice = *node->asView<Slice>();
  const Expr first = substitute(slice.start, loop_.index, 0);
  const Expr last = first + step * (loop_.tripCount - 1);
  const Expr isOutside = negate(
      both(lessEqual(0, min(first, last)), less(max(first, last), source->shape()[slice.axis])));
  b_.require(negate(both(less(0, loop_.tripCount), isOutside)),
             "an index is out of range in some iteration of the loop");
  const Axes order = movingAxis(source->rank(), slice.axis, 0);
  const Value taken = b_.permute(b_.slice(source, slice.axis, first, loop_.tripCount, step), order);
  return b_.reshape(taken, prefixed(loop_.tripCount, node->shape()));
}

Value hoist(Builder& b, Value node, const Loop& loop, std::vector<Value> operands,
            const std::function<bool(Value, const ValueMap<Varies>&)>& isChosen) {
  AllIterations outside(b, loop, operands);
  Graph body;
  Builder inner(body);
  ValueMap<Value> twins(*loop.body);
  for (Value input : loop.body->inputs()) twins[input] = inner.copy(input, {});
  for (Value each : loop.body->nodes()) {
    if (each->as<Input>()) continue;
    inner.setAttributes(each->attributes);
    if (isChosen(each, outside.varies())) {
      operands.push_back(outside.build(each));
      const Value all = inner.input(std::to_string(operands.size() - 1), operands.back()->type);
      twins[each] =
          outside.varies()[each] == Varies::Never ? all : rowOf(inner, all, 0, loop.index);
    } else {
      twins[each] = inner.copy(each, twinsOf(each->operands, twins));
    }
  }
  if (operands.size() == node->operands.size()) return nullptr;
  copyOutputs(*loop.body, twins, body);
  copyShapeGuards(*loop.body, body);
  Loop hoisted = loop;
  hoisted.body = std::make_shared<Graph>(std::move(body));
  return b.graph().append(std::move(hoisted), operands, node->type, node->attributes);
}

}  // namespace salicon
