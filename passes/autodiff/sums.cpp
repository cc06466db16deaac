// The gradients of reductions, scans and contractions.
#include <algorithm>
#include <cmath>

#include "ir/graph/axes.h"
#include "ir/graph/contraction.h"
#include "passes/autodiff/rules.h"

namespace salicon::gradients {
namespace {

/// A pool gives the gradient to the first of its largest elements, as PyTorch's does.
Value toFirst(Builder& b, Value isExtreme, Value g, const Axes& axes) {
  Shape window(isExtreme->rank(), 1);
  for (int axis : axes) window[axis] = isExtreme->shape()[axis];
  const Value places = b.cast(b.reshape(b.iota(elementCount(window)), window), DType::I32);
  const Value first = b.reduce(
      Opcode::Min, b.select(isExtreme, places, b.scalar(DType::I32, INFINITY)), axes, true);
  return where(b, b.map(Opcode::Equal, {places, first}), g);
}

/// For each factor, the product of the others. It divides by no zero.
Value otherFactors(Builder& b, Value x, const Axes& axes) {
  const Value isZero = b.map(Opcode::Equal, x, 0.0);
  const Value safe = b.select(isZero, b.scalar(x->dtype(), 1), x);
  const Value own = b.cast(isZero, DType::I32);
  const Value noOtherZero = b.map(Opcode::Equal, {b.reduce(Opcode::Add, own, axes, true), own});
  return where(b, noOtherZero, b.div(b.reduce(Opcode::Mul, safe, axes, true), safe));
}

}  // namespace

Value ofReduce(Builder& b, Value node, Value gradient) {
  const Reduce& reduce = *node->as<Reduce>();
  const Value x = node->operands[0];
  Shape kept = x->shape();
  for (int axis : reduce.axes) kept[axis] = 1;
  const Value g = b.reshape(gradient, kept);
  if (reduce.combiner == Opcode::Add) return b.broadcast(g, x->shape());
  if (reduce.combiner == Opcode::Mul) return b.mul(g, otherFactors(b, x, reduce.axes));

  const Value isExtreme = b.map(Opcode::Equal, {x, b.reshape(node, kept)});
  if (x->asView<Window>()) return toFirst(b, isExtreme, g, reduce.axes);
  const Value ties = b.reduce(Opcode::Add, b.cast(isExtreme, DType::I32), reduce.axes, true);
  return where(b, isExtreme, b.div(g, b.cast(ties, x->dtype())));
}

Value ofScan(Builder& b, Value node, Value gradient) {
  const auto [combiner, axis] = *node->as<Scan>();
  if (combiner != Opcode::Add) refuseGradient(node);
  return reverse(b, b.scan(Opcode::Add, reverse(b, gradient, axis), axis), axis);
}

// The gradient takes the operand's place. The other operand keeps its side, so a convolution's
// windows stay on the left, where they are read in place.
Value ofContract(Builder& b, Value node, Value gradient, int operand) {
  const Contract& contract = *node->as<Contract>();
  const Axes& wanted = operand == 0 ? contract.lhs : contract.rhs;
  Axes lhs = operand == 0 ? allAxes(node->rank()) : contract.lhs;
  Axes rhs = operand == 0 ? contract.rhs : allAxes(node->rank());

  // The labels in their new order: the result's as kernels like them, and then the summed ones.
  const Contraction parts(node);
  const bool batchLast = parts.isBatchInnermost();
  // The gradient by a matrix that is stored transposed is made as it is stored, by the operands in
  // the other order. Its update then reads along rows.
  const bool swaps = wanted.size() == 2 && node->operands[operand]->asView<Permute>() &&
                     node->operands[operand]->operands[0]->as<Input>();
  if (swaps) std::swap(lhs, rhs);
  const auto rank = [&](int label) {
    if (!contains(wanted, label)) return 4;
    if (contains(lhs, label) && contains(rhs, label)) return batchLast ? 3 : 0;
    return contains(lhs, label) ? 1 : 2;
  };
  Axes order = allAxes(static_cast<int>(parts.extents.size()));
  std::ranges::sort(order, {}, [&](int label) { return std::pair(rank(label), label); });
  const Axes renamed = inversePermutation(order);
  Axes axes = wanted;
  for (Axes* labels : {&lhs, &rhs, &axes}) {
    for (int& label : *labels) label = renamed[label];
  }
  const auto count = static_cast<int>(axes.size());
  if (!std::ranges::is_permutation(axes, allAxes(count))) refuseGradient(node, "along a diagonal");
  std::vector<Value> factors = node->operands;
  factors[operand] = gradient;
  const Value product = b.contract(factors[swaps ? 1 : 0], lhs, factors[swaps ? 0 : 1], rhs, count);
  return b.permute(product, axes);
}

}  // namespace salicon::gradients
