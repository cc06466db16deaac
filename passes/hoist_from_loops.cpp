#include <algorithm>
#include <map>

#include "ir/contraction.h"
#include "ir/overloaded.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace salicon {
namespace {

/// With this many rows, a turn's own product is no longer bound by reading its weights.
constexpr int64_t kEnoughRows = 24;
/// What is hoisted is kept for all turns. It may take this much, or as much as the weights.
constexpr int64_t kAffordableBytes = 16 << 20;

/// How a value of a loop's body differs from turn to turn.
enum class Varies : uint8_t { Never, ByIndex, Otherwise };

/// The step of a slice of one element that moves evenly with the index, or 0.
int64_t stepAlong(Value node, Expr index) {
  const auto* slice = node->asView<Slice>();
  return slice && slice->count == 1 ? strideOf(slice->start, index).value_or(0) : 0;
}

ValueMap<Varies> classify(const Graph& body, Expr index) {
  ValueMap<Varies> varies(body, Varies::Never);
  for (int i = 0; Value input : body.inputs()) {
    if (body.replacementOf(i++)) varies[input] = Varies::Otherwise;
  }
  for (Value node : body.nodes()) {
    if (node->as<Input>()) continue;
    Varies own = Varies::Never;
    for (Value operand : node->operands) own = std::max(own, varies[operand]);
    const bool stacks = node->as<Map>() || node->as<View>() || node->as<Concat>() ||
                        node->as<Reduce>() ||
                        (node->as<Contract>() && varies[node->operands[1]] == Varies::Never);
    const bool isPlain = stacks || node->as<Constant>() || node->as<Iota>() || node->as<Stored>();
    if (!isPlain || (own == Varies::ByIndex && !stacks)) own = Varies::Otherwise;
    const bool takesRow = own == Varies::Never && stepAlong(node, index) != 0 &&
                          !elementCount(node->shape()).dependsOn(index);
    for (Expr symbol : symbolsOf(node)) {
      if (body.binderOf(symbol) || (symbol == index && !takesRow)) own = Varies::Otherwise;
    }
    varies[node] = takesRow ? std::max(own, Varies::ByIndex) : own;
  }
  return varies;
}

bool rereadsWeights(Value node, const ValueMap<Varies>& varies) {
  if (!node->as<Contract>() || varies[node->operands[1]] != Varies::Never) return false;
  const Contraction parts(node);
  return parts.count(parts.rows).bounds().max < kEnoughRows;
}

/// `concat(x, h) * W` is `x * W1 + h * W2`, of which the first may be hoisted.
Graph splitProducts(const Graph& body, Expr index) {
  const ValueMap<Varies> varies = classify(body, index);
  return rewrite(body, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    if (varies[node] != Varies::Otherwise || !rereadsWeights(node, varies)) return nullptr;
    const Contract& contract = *node->as<Contract>();
    const auto* concat = node->operands[0]->as<Concat>();
    const auto isByIndex = [&](Value piece) { return varies[piece] == Varies::ByIndex; };
    if (!concat || contract.lhs[concat->axis] < node->rank() || isNarrowFloat(node->dtype()) ||
        std::ranges::none_of(node->operands[0]->operands, isByIndex)) {
      return nullptr;
    }
    const auto axis = static_cast<int>(std::ranges::find(contract.rhs, contract.lhs[concat->axis]) -
                                       contract.rhs.begin());
    Value sum = nullptr;
    Expr start = 0;
    for (Value piece : operands[0]->operands) {
      const Expr extent = piece->shape()[concat->axis];
      const Value part = b.copy(node, {piece, b.slice(operands[1], axis, start, extent)});
      sum = sum ? b.add(sum, part) : part;
      start = start + extent;
    }
    return sum;
  });
}

template <typename Item>
std::vector<Item> prefixed(std::type_identity_t<Item> first, std::vector<Item> items) {
  items.insert(items.begin(), first);
  return items;
}

Axes shifted(Axes axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

/// Builds values of a loop's body outside it, with a first axis of turns if they vary.
class Outside {
 public:
  Outside(Builder& b, const Loop& loop, const std::vector<Value>& operands)
      : b_(b), loop_(loop), varies_(classify(*loop.body, loop.index)) {
    for (size_t i = 0; i < operands.size(); ++i) built_[loop.body->inputs()[i]] = operands[i];
  }

  bool isWorthHoisting(Value node) const {
    if (varies_[node] != Varies::ByIndex || !rereadsWeights(node, varies_)) return false;
    const int64_t room = std::max(kAffordableBytes, maxBytes(node->operands[1]->type)) /
                         std::max<int64_t>(loop_.turns.bounds().max, 1);
    return maxBytes(node->type) <= room && maxBytes(node->operands[0]->type) <= room;
  }

  Value build(Value node) {
    if (const auto found = built_.find(node); found != built_.end()) return found->second;
    std::vector<Value> operands = node->operands;
    for (Value& operand : operands) operand = build(operand);
    b_.setOrigin(node->origin);
    return built_[node] =
               varies_[node] == Varies::Never ? b_.copy(node, operands) : stack(node, operands);
  }

 private:
  Value stack(Value node, std::vector<Value> operands) {
    const Shape shape = prefixed(loop_.turns, node->shape());
    if (const int64_t step = stepAlong(node, loop_.index)) return rows(node, operands[0], step);
    if (const auto* view = node->as<View>()) return b_.view(operands[0], stackedStep(view->step));
    if (const auto* reduce = node->as<Reduce>())
      return b_.reduce(reduce->combiner, operands[0], shifted(reduce->axes));
    if (const auto* contract = node->as<Contract>()) {
      return b_.contract(operands[0], prefixed(0, shifted(contract->lhs)), operands[1],
                         shifted(contract->rhs), node->rank() + 1);
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = b_.broadcast(operands[i], prefixed(loop_.turns, node->operands[i]->shape()));
    }
    if (const auto* concat = node->as<Concat>()) return b_.concat(operands, concat->axis + 1);
    return b_.graph().append(node->op, operands, {node->dtype(), shape}, node->origin);
  }

  Value rows(Value node, Value source, int64_t step) {
    const Slice& slice = *node->asView<Slice>();
    const Expr first = substitute(slice.start, loop_.index, 0);
    const Expr last = first + step * (loop_.turns - 1);
    const Expr isOutside = negate(
        both(lessEqual(0, min(first, last)), less(max(first, last), source->shape()[slice.axis])));
    b_.require(negate(both(less(0, loop_.turns), isOutside)),
               "an index is out of range in some turn of the loop");
    Axes order = allAxes(source->rank());
    std::rotate(order.begin(), order.begin() + slice.axis, order.begin() + slice.axis + 1);
    const Value taken = b_.permute(b_.slice(source, slice.axis, first, loop_.turns, step), order);
    return b_.reshape(taken, prefixed(loop_.turns, node->shape()));
  }

  ViewStep stackedStep(ViewStep step) const {
    std::visit(
        Overloaded{[&](Reshape& it) { it.shape = prefixed(loop_.turns, it.shape); },
                   [&](Broadcast& it) { it.shape = prefixed(loop_.turns, it.shape); },
                   [](Permute& it) { it.order = prefixed(0, shifted(it.order)); },
                   [](Pad& it) { it = {prefixed(0, it.before), prefixed(0, it.after), it.fill}; },
                   [](auto& alongOneAxis) { ++alongOneAxis.axis; }},
        step);
    return step;
  }

  Builder& b_;
  const Loop& loop_;
  ValueMap<Varies> varies_;
  std::map<Value, Value> built_;
};

Value hoist(Builder& b, Value node, std::vector<Value> operands) {
  Loop loop = *node->as<Loop>();
  const auto original = std::make_shared<Graph>(splitProducts(*loop.body, loop.index));
  loop.body = original;
  Outside outside(b, loop, operands);

  auto body = std::make_shared<Graph>();
  Builder inner(*body);
  ValueMap<Value> twins(*original);
  for (Value input : original->inputs()) twins[input] = inner.copy(input, {});
  for (Value each : original->nodes()) {
    if (each->as<Input>()) continue;
    inner.setOrigin(each->origin);
    if (outside.isWorthHoisting(each)) {
      operands.push_back(outside.build(each));
      const Value all = inner.input(std::to_string(operands.size() - 1), operands.back()->type);
      twins[each] = inner.reshape(inner.slice(all, 0, loop.index, 1), each->shape());
      continue;
    }
    std::vector<Value> sources = each->operands;
    for (Value& source : sources) source = twins[source];
    twins[each] = inner.copy(each, sources);
  }
  if (operands.size() == node->operands.size()) return nullptr;
  for (const auto& [name, value, replaces] : original->outputs())
    body->addOutput(name, twins[value], replaces);
  for (const Requirement& requirement : original->requirements()) body->addRequirement(requirement);
  return b.graph().append(Loop{loop.index, loop.turns, loop.condition, body}, operands, node->type,
                          node->origin);
}

}  // namespace

Graph hoistFromLoops(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* loop = node->as<Loop>();
    return loop && !loop->condition && !loop->index.isConstant() ? hoist(b, node, operands)
                                                                 : nullptr;
  });
}

}  // namespace salicon
