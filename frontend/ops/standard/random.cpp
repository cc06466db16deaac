// A random element is a hash of its node's key and its row-major index. So it depends on neither
// the target, the layout nor the threads, and fuses like any other elementwise work.
#include <bit>
#include <cmath>
#include <numbers>

#include "frontend/node/conditions.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

class Generator {
 public:
  Generator(const OnnxNode& node, Builder& b, int64_t seed)
      : b_(b),
        key_(randomBits(b, node.randomKey(),
                        b.constant(Tensor::of(Scalar::ofInteger(DType::I64, seed))))) {}

  /// For the operators whose attribute `seed` is a float.
  Generator(const OnnxNode& node, Builder& b)
      : Generator(node, b, std::bit_cast<int64_t>(node.real("seed", 0))) {}

  /// From 0 up to, but without, 1: F64 if that is asked for, else F32. Each call is independent.
  Value uniform(const Shape& shape, DType dtype) {
    const DType real = dtype == DType::F64 ? DType::F64 : DType::F32;
    const int digits = real == DType::F64 ? 53 : 24;
    const Expr count = elementCount(shape);
    const Value bits = randomBits(b_, key_, b_.reshape(b_.iota(count, drawn_), shape));
    drawn_ = drawn_ + count;
    const Value top = b_.cast(b_.div(bits, std::ldexp(1.0, 64 - digits)),
                              real == DType::F64 ? DType::I64 : DType::I32);
    return b_.mul(b_.cast(top, real), std::ldexp(1.0, -digits));
  }

  /// The Box-Muller transform.
  Value normal(const Shape& shape, DType dtype) {
    const Value logarithm = b_.map(Opcode::Log, {b_.sub(1.0, uniform(shape, dtype))});
    const Value radius = power(b_, b_.mul(logarithm, -2.0), 0.5);
    const Value angle = b_.mul(uniform(shape, dtype), 2 * std::numbers::pi);
    return b_.mul(radius, b_.map(Opcode::Cos, {angle}));
  }

 private:
  Builder& b_;
  Value key_;
  Expr drawn_ = 0;
};

/// What to generate: the operators named "Like" take it from their input.
TensorType typeToDraw(const OnnxNode& node, Builder& b) {
  if (node.hasInput(0))
    return {node.dtype("dtype", node.input(0)->dtype()), node.input(0)->shape()};
  return {node.dtype("dtype", DType::F32), checkedShape(b, toShape(node.integers("shape")))};
}

Value importRandomUniform(const OnnxNode& node, Builder& b) {
  const auto [dtype, shape] = typeToDraw(node, b);
  const double low = node.real("low", 0);
  const Value unit = Generator(node, b).uniform(shape, dtype);
  return b.cast(b.add(b.mul(unit, node.real("high", 1) - low), low), dtype);
}

Value importRandomNormal(const OnnxNode& node, Builder& b) {
  const auto [dtype, shape] = typeToDraw(node, b);
  const Value standard = Generator(node, b).normal(shape, dtype);
  return b.cast(b.add(b.mul(standard, node.real("scale", 1)), node.real("mean", 0)), dtype);
}

Value importBernoulli(const OnnxNode& node, Builder& b) {
  const Value chance = node.input(0);
  const Value unit = Generator(node, b).uniform(chance->shape(), chance->dtype());
  return b.cast(b.less(unit, b.cast(chance, unit->dtype())), node.dtype("dtype", chance->dtype()));
}

/// A sample is the number of classes whose running total a uniform number has reached.
Value importMultinomial(const OnnxNode& node, Builder& b) {
  const Value logits = widen(b, node.input(0));
  if (logits->rank() != 2) refuse("{} is not a matrix", toString(logits->type));
  const auto [rows, classes] = std::pair(logits->shape()[0], logits->shape()[1]);
  b.require(less(0, classes), "there are no classes to choose from");
  const Value weights =
      b.map(Opcode::Exp, {b.sub(logits, b.reduce(Opcode::Max, logits, {1}, true))});
  const Value totals = b.scan(Opcode::Add, weights, 1);
  const Shape shape = checkedShape(b, {rows, node.integer("sample_size", 1)});
  const Value unit = Generator(node, b).uniform(shape, logits->dtype());
  const Value point = b.mul(unit, b.slice(totals, 1, classes - 1, 1));
  return b.cast(b.composite(SearchSorted{}, {totals, point}), node.dtype("dtype", DType::I32));
}

Results importDropout(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const DType maskType = node.opset() < 10 ? x->dtype() : DType::Bool;
  const auto isZero = [&](int index) {
    return node.hasInput(index) && node.input(index)->foldable && node.scalarOf(index).isZero();
  };
  const bool isTraining =
      node.opset() < 7 ? !node.flag("is_test", true) : node.hasInput(2) && !isZero(2);
  if (!trains(node.mode(), isTraining) || isZero(1)) {
    node.ignore({"ratio", "seed"});
    node.ignoreInputs({1, 2});
    return std::vector{x, b.broadcast(b.scalar(maskType, 1), x->shape())};
  }
  const Value unit = Generator(node, b, node.integer("seed", 0)).uniform(x->shape(), x->dtype());
  const Value given = node.hasInput(1) ? b.cast(toScalar(b, node.input(1)), unit->dtype())
                                       : b.scalar(unit->dtype(), node.real("ratio", 0.5));
  const Value isOn = node.optionalInput(2);
  const Value ratio =
      node.mode() == Mode::Train || !isOn ? given : onlyWhere(b, toScalar(b, isOn), given);
  const Value isKept = isAtMost(b, ratio, unit);
  const Value scaled = b.mul(b.cast(x, unit->dtype()), b.div(1.0, b.sub(1.0, ratio)));
  return std::vector{b.cast(onlyWhere(b, isKept, scaled), x->dtype()), b.cast(isKept, maskType)};
}

}  // namespace

Operators randomOperators() {
  return {
      {"Bernoulli", importBernoulli},
      {"Dropout", importDropout},
      {"Multinomial", importMultinomial},
      {"RandomNormal", importRandomNormal},
      {"RandomNormalLike", importRandomNormal},
      {"RandomUniform", importRandomUniform},
      {"RandomUniformLike", importRandomUniform},
  };
}

}  // namespace salicon::frontend
