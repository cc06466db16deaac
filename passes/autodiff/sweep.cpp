#include "passes/autodiff/sweep.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "passes/autodiff/rules.h"

namespace salicon::gradients {
namespace {

/// The same value under another node. What is built on it is not merged with the forward pass.
Value alias(Builder& b, Value value) {
  return b.graph().append(View{Reshape{value->shape()}}, {value}, value->type, b.attributes());
}

}  // namespace

void refuseGradient(Value node, std::string_view reason) {
  throw Error(ErrorCode::CannotTrain,
              "{} has no gradient{}{}, and lies between the weights and the loss",
              toString(node->origin()), reason.empty() ? "" : " ", reason)
      .withNode(node->origin().op, node->origin().name)
      .withAdvice("name only the weights that come after it");
}

Sweep::Sweep(Builder& b, const Graph& graph, const Values& inputs, const std::vector<bool>& varying)
    : b_(b) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs_.push_back(b.capture(inputs[i]));
    if (varying[i]) varying_.insert(inputs_.back());
  }
  const auto first = std::ssize(b.graph().nodes());
  outputs_ = inlineGraph(b.graph(), graph, inputs_);
  nodes_.assign(b.graph().nodes().begin() + first, b.graph().nodes().end());
  for (Value node : nodes_) {
    if (varies(node)) varying_.insert(node);
    if (node->isMap(Opcode::Mul) && varying_.contains(node)) noteGate(node);
  }
}

void Sweep::noteGate(Value product) {
  constexpr size_t kLongestGate = 16;
  const Value argument = std::ranges::min(product->operands, {}, &Node::id);
  Values formula{product};
  for (size_t i = 0; i < formula.size(); ++i) {
    if (!formula[i]->as<Map>() || formula[i]->id < argument->id || i == kLongestGate) return;
    for (Value operand : formula[i]->operands) {
      if (operand != argument && !Viewed(operand).source->foldable) formula.push_back(operand);
    }
  }
  if (formula.size() == 1) return;
  for (Value node : formula) gated_[node] = argument;
}

Value Sweep::again(Value value) {
  if (!gated_.contains(value)) return value;
  Value& repeat = repeats_[value];
  if (repeat) return repeat;
  Values operands = value->operands;
  for (Value& operand : operands)
    operand = operand == gated_[value] ? alias(b_, operand) : again(operand);
  return repeat = b_.copy(value, std::move(operands));
}

// A comparison or an index is a decision, through which no gradient is expected. Bytes that are
// made from numbers are those numbers quantised, and a loss that reaches them is refused.
bool Sweep::varies(Value node) const {
  if (node->dtype() == DType::Bool && !node->hasBodies()) return false;
  const bool keepsNumbers =
      isFloat(node->dtype()) || node->hasBodies() || bytesOf(node->dtype()) == 1;
  return std::ranges::any_of(node->operands, [&](Value operand) {
    return varying_.contains(operand) &&
           (keepsNumbers || (!isFloat(operand->dtype()) && !operand->hasBodies()));
  });
}

void Sweep::add(Value value, Value gradient) {
  if (!gradient) return;
  gradient = b_.conform(gradient, value->shape(), "the extents of a value and of its gradient");
  Value& sum = gradients_[value];
  sum = sum ? accumulate(b_, sum, gradient) : gradient;
}

Value Sweep::take(Value value) {
  const auto entry = gradients_.extract(value);
  return entry ? entry.mapped() : nullptr;
}

Value Sweep::orZeros(Value gradient, const TensorType& type) {
  return gradient ? gradient : zeros(b_, type);
}

void Sweep::run(const Values& seeds) {
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (varying_.contains(outputs_[i])) add(outputs_[i], seeds[i]);
  }
  for (Value node : nodes_ | std::views::reverse) {
    Attributes attributes = node->attributes;
    attributes.allowsInt8 = false;
    b_.setAttributes(std::move(attributes));
    if (const auto entry = seeds_.extract(node)) {
      node->as<If>() ? throughIf(node, entry.mapped()) : throughLoop(node, entry.mapped());
    } else if (const Value gradient = take(node)) {
      through(node, gradient);
    }
  }
}

void Sweep::through(Value node, Value gradient) {
  if (node->as<Composite>()) return throughComposite(node, gradient);
  if (const auto* result = node->as<Result>()) {
    Values& seeds = seeds_[node->operands[0]];
    seeds.resize(bodiesOf(node->operands[0]->op)[0]->outputs().size());
    Value& seed = seeds[result->index];
    seed = seed ? b_.add(seed, gradient) : gradient;
    return;
  }
  // By its steps, a sigmoid's slope would be a quotient of overflows.
  if (const Value logits = node->isMap(Opcode::Div) ? logitsOf(node) : nullptr) {
    const Value slope = b_.mul(again(node), b_.sub(1.0, again(node)));
    if (varying_.contains(logits))
      return add(logits, b_.cast(b_.mul(gradient, slope), logits->dtype()));
  }
  Value read = again(node);
  if (read == node && node->isMap(Opcode::Mul))
    read = b_.copy(node, {again(node->operands[0]), again(node->operands[1])});
  for (int i = 0; i < std::ssize(node->operands); ++i) {
    const Value operand = node->operands[i];
    if (!varying_.contains(operand)) continue;
    if (!isFloat(operand->dtype())) refuseGradient(node, "by its quantised input");
    add(operand, byRule(read, gradient, i));
  }
}

Value Sweep::byRule(Value node, Value gradient, int operand) {
  return std::visit(Overloaded{
                        [&](const Map&) { return ofMap(b_, node, gradient, operand); },
                        [&](const View&) { return ofView(b_, node, gradient); },
                        [&](const Concat&) { return ofConcat(b_, node, gradient, operand); },
                        [&](const Gather&) { return ofGather(b_, node, gradient); },
                        [&](const Scatter&) { return ofScatter(b_, node, gradient, operand); },
                        [&](const Reduce&) { return ofReduce(b_, node, gradient); },
                        [&](const Scan&) { return ofScan(b_, node, gradient); },
                        [&](const Contract&) { return ofContract(b_, node, gradient, operand); },
                        [&](const Check&) { return gradient; },
                        [&](const Materialize&) { return gradient; },
                        [&](const auto&) -> Value { refuseGradient(node); },
                    },
                    node->op);
}

void Sweep::throughComposite(Value node, Value gradient) {
  const Values& operands = node->operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!varying_.contains(operands[i])) continue;
    Value result = ofComposite(b_, node, gradient, static_cast<int>(i));
    if (!result) {
      // The operand may be another one too, and so a node of its own stands for it here.
      Values inputs = operands;
      inputs[i] = alias(b_, operands[i]);
      std::vector<bool> varying(operands.size());
      varying[i] = true;
      Sweep body(b_, *node->as<Composite>()->body, inputs, varying);
      body.run({gradient});
      result = body.takeInput(i);
    }
    add(operands[i], result);
  }
}

}  // namespace salicon::gradients
