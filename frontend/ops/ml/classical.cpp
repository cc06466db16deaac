#include "frontend/ops/ml/classical.h"

#include <algorithm>
#include <numbers>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/activation.h"

namespace salicon::frontend {
namespace {

/// Scores of 0 stay 0.
Value softmaxOfNonZero(Builder& b, Value scores) {
  const Value powers =
      b.map(Opcode::Exp, {b.sub(scores, b.reduce(Opcode::Max, scores, {1}, true))});
  const Value kept = onlyWhere(b, b.less(1e-7, b.map(Opcode::Abs, {scores})), powers);
  return b.div(kept, b.reduce(Opcode::Add, kept, {1}, true));
}

/// By Winitzki's approximation of the inverse of erf, which ONNX's reference and onnxruntime use.
Value probit(Builder& b, Value chance) {
  constexpr double kA = 0.147;
  const Value logarithm = b.map(Opcode::Log, {b.mul(b.mul(b.sub(1.0, chance), chance), 4.0)});
  const Value middle = b.add(b.mul(logarithm, 0.5), 2 / (std::numbers::pi * kA));
  const Value square = power(b, middle, 2);
  const Value root = power(b, b.sub(square, b.div(logarithm, kA)), 0.5);
  const Value magnitude = power(b, b.mul(b.max(b.sub(root, middle), 0.0), 2.0), 0.5);
  const Value isLow = b.less(chance, 0.5);
  return b.select(isLow, b.map(Opcode::Neg, {magnitude}), magnitude);
}

}  // namespace

Value tableOf(Builder& b, const Integers& values, DType dtype) {
  return b.constant(Tensor::ofIntegers(dtype, {std::ssize(values)}, values));
}

Value tableOf(Builder& b, const Reals& values, DType dtype) {
  return b.constant(Tensor::ofReals(dtype, {std::ssize(values)}, values));
}

Value matrixOf(Builder& b, const Reals& values, int64_t rows, DType dtype) {
  if (rows < 1 || std::ssize(values) % rows != 0)
    refuse("{} numbers cannot form {} rows", values.size(), rows);
  return b.constant(Tensor::ofReals(dtype, {rows, std::ssize(values) / rows}, values));
}

Reals numbersOf(const OnnxNode& node, const std::string& name) {
  const Reals listed = node.reals(name, Reals{});
  return node.has(name + "_as_tensor") ? toReals(node.tensor(name + "_as_tensor")) : listed;
}

Value addIfGiven(const OnnxNode& node, Builder& b, Value scores, const std::string& name) {
  const Reals offsets = numbersOf(node, name);
  if (offsets.empty()) return scores;
  return b.add(scores, b.broadcast(tableOf(b, offsets, scores->dtype()), scores->shape()));
}

Value samplesOf(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  if (x->rank() > 2) refuse("{} is not a sample or a matrix of them", toString(x->type));
  return b.cast(alignAt(b, x, 2 - x->rank(), 2),
                x->dtype() == DType::F64 ? DType::F64 : DType::F32);
}

Transform transformOf(const OnnxNode& node) {
  const std::vector<std::string> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<Transform>(std::ranges::find(names, node.choice("post_transform", names)) -
                                names.begin());
}

Value transformScores(Builder& b, Value scores, Transform transform) {
  switch (transform) {
    case Transform::Softmax:
      return b.composite(Softmax{1}, {scores});
    case Transform::Logistic:
      return logistic(b, scores);
    case Transform::SoftmaxOfNonZero:
      return softmaxOfNonZero(b, scores);
    case Transform::Probit:
      return probit(b, scores);
    case Transform::None:
      break;
  }
  return scores;
}

Value finalScores(const OnnxNode& node, Builder& b, Value scores) {
  return b.cast(transformScores(b, scores, transformOf(node)), DType::F32);
}

Integers labelsOf(const OnnxNode& node, const std::string& name) {
  if (node.has("classlabels_strings") && !node.has(name)) {
    throw Error(ErrorCode::UnsupportedOperator, "its labels are strings")
        .withAdvice("train it on integer labels");
  }
  node.ignore({"classlabels_strings"});
  Integers labels = node.integers(name);
  if (labels.empty()) refuse("attribute '{}' is empty", name);
  return labels;
}

Value bestLabels(Builder& b, Value scores, const Integers& labels) {
  requireLength("the list of labels", labels.size(), scores->shape()[1].value());
  const Value best = rowOf(b, positionOfExtreme(b, Opcode::Max, scores, 1, false), 1, 0);
  return b.gather(tableOf(b, labels), best, 0);
}

}  // namespace salicon::frontend
