// The composites whose gradients take less work or less memory than their bodies' would.
#include <algorithm>

#include "ir/graph/axes.h"
#include "ir/graph/fourier.h"
#include "ir/graph/rewrite.h"
#include "ir/support/overloaded.h"
#include "passes/autodiff/rules.h"

namespace salicon::gradients {
namespace {

/// With no strides, it is a convolution of the gradient by the filters turned round.
Value ofImage(Builder& b, Value node, const Convolution& conv, Value g) {
  if (std::ranges::any_of(conv.strides, [](int64_t stride) { return stride != 1; })) return nullptr;
  Value filters = node->operands[1];
  const Shape shape = filters->shape();
  Convolution back = conv;
  for (size_t i = 0; i < conv.strides.size(); ++i) {
    const Expr reach = (shape[2 + i] - 1) * conv.dilations[i];
    back.padBefore[i] = reach - conv.padBefore[i];
    back.padAfter[i] = reach - conv.padAfter[i];
    if (min(back.padBefore[i], back.padAfter[i]).bounds().min < 0) return nullptr;
    filters = reverse(b, filters, 2 + static_cast<int>(i));
  }
  const Expr outputs = floorDiv(shape[0], conv.groups);
  filters = b.reshape(filters,
                      {conv.groups, outputs, shape[1], elementCount(std::span(shape).subspan(2))});
  Shape swapped = shape;
  swapped[0] = shape[1] * conv.groups;
  swapped[1] = outputs;
  return b.composite(back, {g, b.reshape(b.permute(filters, {0, 2, 1, 3}), swapped)});
}

Value ofSoftmax(Builder& b, Value y, const Softmax& softmax, Value g) {
  const auto total = [&](Value value) {
    return b.reduce(Opcode::Add, value, {softmax.axis}, true);
  };
  if (softmax.logarithm) return b.sub(g, b.mul(b.map(Opcode::Exp, {y}), total(g)));
  return b.mul(y, b.sub(g, total(b.mul(g, y))));
}

Value ofNormalization(Builder& b, Value x, Value y, const Normalization& norm, Value g) {
  const auto mean = [&](Value value) { return b.mean(value, norm.axes, true); };
  const Value centered = norm.centered ? b.sub(x, mean(x)) : x;
  const Value deviation =
      b.map(Opcode::Sqrt, {b.add(mean(b.mul(centered, centered)), norm.epsilon)});
  const Value across = b.sub(g, b.mul(y, mean(b.mul(g, y))));
  return b.div(norm.centered ? b.sub(across, mean(g)) : across, deviation);
}

/// The transform's adjoint is its inverse, unscaled. Only the signal varies.
Value ofFourier(Builder& b, Value node, const Fourier& fourier, Value g) {
  const Value back = b.composite(Fourier{!fourier.inverse}, {g, node->operands[Fourier::kRoots]});
  if (node->operands.size() <= Fourier::kFactors) return back;
  return complexProduct(b, back, conjugate(b, node->operands[Fourier::kFactors]));
}

/// The rules for keys and for values build the same nodes, which are merged later.
Value ofAttention(Builder& b, Value node, const Attention& attention, Value g, int operand) {
  const auto isMatrix = [](Value each) { return each->rank() >= 2; };
  const auto given = std::span(node->operands).first(3);
  if (operand > 2 || attention.cap > 0 || attention.hasSinks ||
      !std::ranges::all_of(given, isMatrix))
    return nullptr;
  const int last = node->rank() - 1;
  std::vector<Value> operands = node->operands;
  for (Value& matrices : std::span(operands).first(3)) {
    Shape shape = node->shape();
    std::ranges::copy(std::span(matrices->shape()).last(2), shape.end() - 2);
    matrices = b.broadcast(matrices, shape);
  }
  const Value whole = operands[operand];
  std::vector<Value> withoutValues = operands;
  withoutValues.erase(withoutValues.begin() + 2);
  const DType wide = computeType(node->dtype());
  const Value dots = b.reduce(Opcode::Add, b.mul(b.cast(g, wide), b.cast(node, wide)), {last});
  operands.insert(operands.end(),
                  {b.composite(AttentionGradient{attention}, withoutValues), g, dots});

  const auto part = operand == 0 ? AttentionGradient::kQueries : AttentionGradient::kKeysAndValues;
  Value result = b.composite(AttentionGradient{attention, part}, operands);
  const Expr start = operand == 2 ? operands[1]->shape().back() : 0;
  if (operand > 0) result = b.slice(result, last, start, whole->shape().back());
  if (whole == given[operand]) return result;
  return b.reshape(whole->asView<Broadcast>() ? ofView(b, whole, result) : result,
                   given[operand]->shape());
}

bool hidesControlFlow(Value node) {
  const auto* composite = node->as<Composite>();
  return composite && isFloat(node->dtype()) &&
         std::ranges::any_of(composite->body->nodes(),
                             [](Value inner) { return inner->as<Loop>() || inner->as<BindDim>(); });
}

/// The operand of a Concat that a slice takes exactly, or null.
Value pieceTakenBy(const Slice& slice, Value concat) {
  if (!concat->as<Concat>() || concat->as<Concat>()->axis != slice.axis || slice.step != 1) {
    return nullptr;
  }
  Expr start = 0;
  for (Value piece : concat->operands) {
    if (start == slice.start && piece->shape()[slice.axis] == slice.count) return piece;
    start = start + piece->shape()[slice.axis];
  }
  return nullptr;
}

}  // namespace

Graph exposeControlFlow(const Graph& graph) {
  Graph result;
  ValueMap<Value> twins(graph);
  for (Value node : graph.nodes()) {
    const std::vector<Value> operands = twinsOf(node->operands, twins);
    Value& twin = twins[node];
    if (hidesControlFlow(node)) {
      twin = inlineGraph(result, *node->as<Composite>()->body, operands, &node->attributes).front();
    } else if (node->asView<Slice>() && hidesControlFlow(node->operands[0])) {
      // A composite joins its results, which then need not all be kept.
      twin = pieceTakenBy(*node->asView<Slice>(), operands[0]);
    }
    if (twin) continue;
    twin = result.append(withBodies(node->op, exposeControlFlow), operands, node->type,
                         node->attributes);
  }
  copyOutputs(graph, twins, result);
  copyShapeGuards(graph, result);
  return result;
}

Value ofComposite(Builder& b, Value node, Value gradient, int operand) {
  const auto wide = [&](Value value) { return b.cast(value, computeType(value->dtype())); };
  const Value result = std::visit(
      Overloaded{
          [&](const Convolution& conv) {
            return operand == 0 ? ofImage(b, node, conv, gradient) : nullptr;
          },
          [&](const Softmax& softmax) { return ofSoftmax(b, wide(node), softmax, wide(gradient)); },
          [&](const Normalization& norm) {
            return ofNormalization(b, wide(node->operands[0]), wide(node), norm, wide(gradient));
          },
          [&](const Attention& attention) {
            return ofAttention(b, node, attention, gradient, operand);
          },
          [&](const Fourier& fourier) { return ofFourier(b, node, fourier, gradient); },
          [](const auto&) -> Value { return nullptr; },
      },
      node->as<Composite>()->kind);
  return result ? b.cast(result, node->operands[operand]->dtype()) : nullptr;
}

}  // namespace salicon::gradients
