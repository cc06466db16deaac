#include "passes/quantization/layer.h"

#include <algorithm>
#include <cmath>

#include "ir/eval/evaluator.h"
#include "ir/graph/axes.h"
#include "ir/graph/contraction.h"
#include "ir/graph/viewed.h"
#include "passes/precision/sensitivity.h"

namespace salicon {
namespace {

/// With fewer weights or outputs, a layer has little to save and often decides much, as a router of
/// experts does.
constexpr int64_t kFewestWeights = 256;
constexpr int64_t kFewestOutputs = 16;

/// An operand's axes with those of the result first, and those of K last.
Axes byLabel(const Axes& labels) {
  Axes order = allAxes(static_cast<int>(labels.size()));
  std::ranges::sort(order, {}, [&](int axis) { return labels[axis]; });
  return order;
}

/// The squares of the constant that has just multiplied each of the last axis's channels.
std::vector<float> squaredGains(Value input, int64_t channels) {
  Value product = Viewed(input).source;
  while (product->isMap(Opcode::Cast)) product = product->operands[0];
  if (!product->isMap(Opcode::Mul) || product->rank() == 0 || product->shape().back() != channels)
    return {};
  for (Value factor : product->operands) {
    if (factor->asView<Broadcast>()) factor = factor->operands[0];
    if (!factor->foldable || elementCount(factor->shape()) != channels) continue;
    const Tensor gains = fold(factor);
    std::vector<float> squares(channels);
    for (int64_t i = 0; i < channels; ++i)
      squares[i] = static_cast<float>(std::pow(gains.at(i).real, 2));
    return squares;
  }
  return {};
}

/// Whether `isReader` holds of a node and an operand that shows the value's elements.
bool isReadBy(Value value, const Uses& uses, bool (*isReader)(Value node, Value operand)) {
  return std::ranges::any_of(uses.users(value), [&](Value user) {
    const bool passesOn = user->as<View>() || user->isMap(Opcode::Cast);
    return passesOn ? isReadBy(user, uses, isReader) : isReader(user, value);
  });
}

bool takesAsWeights(Value node, Value operand) {
  return node->as<Contract>() && node->operands[1] == operand;
}

/// As the sines and cosines of a rotation do.
bool scalesActivations(Value node, Value /*operand*/) {
  return node->isMap(Opcode::Mul) &&
         std::ranges::none_of(node->operands, [](Value it) { return Viewed(it).source->foldable; });
}

}  // namespace

std::optional<Layer> Layer::of(Value node, const Uses& uses) {
  if (node->foldable || computeType(node->dtype()) != DType::F32 || node->operands.size() != 2)
    return std::nullopt;
  const Value weights = node->operands[node->as<Gather>() ? 0 : 1];
  if (!weights->foldable || weights->rank() < 2 || Viewed(weights).source->rank() < 2 ||
      elementCount(weights->shape()).value() < kFewestWeights) {
    return std::nullopt;
  }
  const Shape& shape = weights->shape();
  const Axes inOrder = allAxes(weights->rank());
  if (const auto* gather = node->as<Gather>(); gather && gather->axis == 0) {
    const bool isTable = weights->rank() == 2;
    if (isTable ? isReadBy(node, uses, scalesActivations) : !isReadBy(node, uses, takesAsWeights))
      return std::nullopt;
    return Layer(node, isTable ? Kind::Table : Kind::Experts, inOrder,
                 elementCount(std::span(shape).first(shape.size() - 1)).value());
  }
  if (const auto* convolution = node->asComposite<Convolution>()) {
    if (convolution->groups > 1 && shape[1] == 1) return std::nullopt;
    return Layer(node, Kind::Convolution, inOrder, shape[0].value());
  }
  if (!node->as<Contract>()) return std::nullopt;
  const Contraction parts(node);
  if (!parts.batch.empty()) return std::nullopt;
  return Layer(node, Kind::Matmul, byLabel(node->as<Contract>()->rhs),
               parts.count(parts.n).value());
}

std::vector<Layer> Layer::allOf(const Graph& graph) {
  const std::set<Value> sensitive = findRoundingSensitive(graph);
  const Uses uses(graph);
  std::vector<Layer> layers;
  for (Value node : graph.nodes()) {
    if (node->attributes.keepsFp32 || sensitive.contains(node)) continue;
    std::optional<Layer> layer = of(node, uses);
    if (!layer || layer->rows() < kFewestOutputs) continue;
    layer->isShared_ = std::ranges::count_if(uses.users(layer->weights()), [](Value user) {
                         return user->as<Contract>() || user->as<Composite>();
                       }) > 1;
    layers.push_back(std::move(*layer));
  }
  return layers;
}

Tensor Layer::matrix() const {
  Graph scratch;
  Builder b(scratch);
  const Value ordered = b.permute(b.constant(fold(weights())), order_);
  return fold(b.cast(b.reshape(ordered, {rows_, columns()}), DType::F32));
}

Value Layer::fromMatrix(Builder& b, Value matrix) const {
  const Value ordered =
      b.reshape(b.cast(matrix, weights()->dtype()), pick(weights()->shape(), order_));
  return b.permute(ordered, inversePermutation(order_));
}

Value Layer::byChannel(Builder& b, Value input) const {
  input = b.cast(input, DType::F32);
  if (kind_ == Kind::Convolution)
    return mergeLeadingAxes(b, moveAxis(b, input, 1, input->rank() - 1), input->rank() - 1);
  const Contraction parts(node_);
  return b.reshape(b.permute(input, byLabel(node_->as<Contract>()->lhs)),
                   {parts.count(parts.m), columns()});
}

Moments Layer::columnMoments(Moments channels) const {
  // Other inputs may use a channel that these left idle.
  constexpr double kLeastVariance = 0.01;
  if (channels.variances.empty() && kind_ == Kind::Matmul)
    channels = {std::vector<float>(columns()), squaredGains(node_->operands[0], columns())};
  const auto count = std::ssize(channels.variances);
  double meanSquare = 0;
  for (int64_t i = 0; i < count; ++i) {
    meanSquare +=
        (channels.variances[i] + std::pow(channels.means[i], 2)) / static_cast<double>(count);
  }
  Moments result{std::vector<float>(columns()), std::vector<float>(columns(), 1)};
  const bool isGrouped = kind_ == Kind::Convolution && weights()->shape()[1] != count;
  if (!std::isnormal(meanSquare) || isGrouped || isShared_) return result;
  for (int64_t column = 0; column < columns(); ++column) {
    const int64_t channel = column * count / columns();
    result.means[column] = static_cast<float>(channels.means[channel] / std::sqrt(meanSquare));
    result.variances[column] =
        static_cast<float>(std::max(channels.variances[channel] / meanSquare, kLeastVariance));
  }
  return result;
}

}  // namespace salicon
