#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

double epsilonOf(const OnnxNode& node) { return node.real("epsilon", 1e-5F); }

/// Applies parameters whose first axis is the image's axis 1.
Value scaleAndShift(Builder& b, Value image, Value scale, Value shift) {
  const auto aligned = [&](Value parameter) {
    const int axis = image->rank() > 1 ? 1 : 0;
    return b.broadcast(alignAt(b, b.cast(parameter, image->dtype()), axis, image->rank()),
                       image->shape());
  };
  const Value scaled = b.mul(image, aligned(scale));
  return b.add(scaled, aligned(shift));
}

struct Moments {
  Value mean;
  Value variance;
};

Moments momentsOf(Builder& b, Value x, const Axes& axes, bool keepAxes) {
  const Value deviation = b.sub(x, b.mean(x, axes, true));
  return {b.mean(x, axes, keepAxes), b.mean(b.mul(deviation, deviation), axes, keepAxes)};
}

Results importBatchNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 1);
  const auto parameter = [&](int index) {
    return b.cast(node.input(index), computeType(x->dtype()));
  };
  const double momentum = node.real("momentum", 0.9F);
  // From opset 7 to 13, a node trains if it asks for the statistics.
  const bool isTraining = node.opset() < 7    ? !node.flag("is_test", !node.hasOutput(1))
                          : node.opset() < 14 ? node.hasOutput(1)
                                              : node.flag("training_mode");
  if (!trains(node.mode(), isTraining)) {
    const Value scale = b.div(parameter(1), power(b, b.add(parameter(4), epsilonOf(node)), 0.5));
    const Value y = scaleAndShift(b, x, scale, b.sub(parameter(2), b.mul(parameter(3), scale)));
    return std::vector{y, node.input(3), node.input(4), node.input(3), node.input(4)};
  }

  // Without `spatial`, before opset 9, the parameters have the axes after the channels too.
  Axes axes = allAxes(x->rank());
  std::erase_if(axes, [&](int axis) { return axis > 0 && axis <= node.input(1)->rank(); });
  const Moments batch = momentsOf(b, widen(b, x), axes, false);
  const auto running = [&](int index, Value moment) {
    const Value blend = node.variables().update(node.input(index), [&](Value old) {
      return b.add(b.mul(b.cast(old, moment->dtype()), momentum), b.mul(moment, 1 - momentum));
    });
    return b.cast(blend, node.input(index)->dtype());
  };
  const Value normal = b.composite(Normalization{axes, epsilonOf(node)}, {x});
  return std::vector{scaleAndShift(b, normal, node.input(1), node.input(2)), running(3, batch.mean),
                     running(4, batch.variance), b.cast(batch.mean, x->dtype()),
                     b.cast(batch.variance, x->dtype())};
}

Value importInstanceNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 3);
  const Value normal = b.composite(Normalization{axesBetween(2, x->rank()), epsilonOf(node)}, {x});
  return scaleAndShift(b, normal, node.input(1), node.input(2));
}

Value importGroupNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const int64_t groups = node.positive("num_groups");
  Shape grouped = x->shape();
  grouped[1] = floorDiv(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  const Value normal = b.composite(Normalization{axesBetween(2, x->rank() + 1), epsilonOf(node)},
                                   {b.reshape(x, grouped)});
  // Opset 18 has parameters for each group, and opset 21 for each channel.
  if (node.opset() < 21) {
    return b.reshape(scaleAndShift(b, normal, node.input(1), node.input(2)), x->shape());
  }
  return scaleAndShift(b, b.reshape(normal, x->shape()), node.input(1), node.input(2));
}

Results importLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes = axesBetween(node.axis(x->rank(), -1), x->rank());
  Value y = b.mul(b.composite(Normalization{axes, epsilonOf(node)}, {x}), node.input(1));
  if (node.hasInput(2)) y = b.add(y, node.input(2));
  if (node.outputCount() == 1) return y;

  const Moments moments = momentsOf(b, b.cast(x, node.dtype("stash_type", DType::F32)), axes, true);
  return std::vector{y, moments.mean,
                     b.div(1.0, power(b, b.add(moments.variance, epsilonOf(node)), 0.5))};
}

/// Before opset 29, ONNX's own body takes only F32, and subtracts squares that can cancel.
Value importMeanVarianceNormalization(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0));
  const Axes axes = toAxes(node.integers("axes", Integers{0, 2, 3}), x->rank());
  const Moments moments = momentsOf(b, x, axes.empty() ? allAxes(x->rank()) : axes, true);
  const double epsilon = node.opset() < 29 ? 1e-9 : node.real("epsilon", 1e-9F);
  const Value deviation = b.add(power(b, moments.variance, 0.5), epsilon);
  return b.cast(b.div(b.sub(x, moments.mean), deviation), node.input(0)->dtype());
}

Value importLpNormalization(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0));
  const Value length = norm(b, x, node.integer("p", 2), {node.axis(x->rank(), -1)}, true);
  const Value unit = b.select(b.map(Opcode::Equal, length, 0.0), length, b.div(x, length));
  return b.cast(unit, node.input(0)->dtype());
}

Value importLRN(const OnnxNode& node, Builder& b) {
  const Value x = widen(b, node.input(0, 2));
  const int64_t size = node.integer("size");
  if (size < 1) refuse("attribute 'size' is {}, but must be positive", size);
  const Value neighbours = b.view(b.padAxis(x, 1, (size - 1) / 2, size / 2), Window{1, size});
  const Value energy = b.mean(b.mul(neighbours, neighbours), {x->rank()});
  const Value base = b.add(b.mul(energy, node.real("alpha", 1e-4F)), node.real("bias", 1));
  return b.cast(b.div(x, power(b, base, node.real("beta", 0.75))), node.input(0)->dtype());
}

/// Before opset 13 these operators take all the axes from `axis` on as one, and it defaults to 1.
Operator alongAxis(std::string_view name, Value (*function)(Builder&, Value, int axis)) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const Value x = node.input(0);
            if (node.opset() >= 13) return function(b, x, node.axis(x->rank(), -1));
            const int axis = node.axis(x->rank(), x->rank() > 1 ? 1 : 0);
            Shape shape(x->shape().begin(), x->shape().begin() + axis);
            shape.push_back(elementCount(std::span(x->shape()).subspan(axis)));
            return b.reshape(function(b, b.reshape(x, shape), axis), x->shape());
          }};
}

Value softmax(Builder& b, Value x, int axis) { return b.composite(Softmax{axis, false}, {x}); }

Value logSoftmax(Builder& b, Value x, int axis) { return b.composite(Softmax{axis, true}, {x}); }

Value hardmax(Builder& b, Value x, int axis) {
  const Value first = positionOfExtreme(b, Opcode::Max, x, axis, false);
  return b.cast(b.map(Opcode::Equal, {positionsAlong(b, x, axis), first}), x->dtype());
}

}  // namespace

Operators normalizationOperators() {
  return {
      {"BatchNormalization", importBatchNormalization},
      {"GroupNormalization", importGroupNormalization},
      alongAxis("Hardmax", hardmax),
      {"InstanceNormalization", importInstanceNormalization},
      {"LayerNormalization", importLayerNormalization},
      alongAxis("LogSoftmax", logSoftmax),
      {"LpNormalization", importLpNormalization},
      {"LRN", importLRN},
      {"MeanVarianceNormalization", importMeanVarianceNormalization},
      alongAxis("Softmax", softmax),
  };
}

}  // namespace salicon::frontend
