// The layers that onnxruntime's optimiser fuses in diffusion models.
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/plain.h"

namespace salicon::frontend {
namespace {

/// Normalizes an image whose channels come first, and applies the activation.
Value normalizeGroups(const OnnxNode& node, Builder& b, Value image) {
  const Value x = widen(b, image);
  const int64_t groups = node.positive("groups");
  Shape grouped = x->shape();
  grouped[1] = floorDiv(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  const Normalization how{axesBetween(2, x->rank() + 1), node.real("epsilon", 1e-5F)};
  const auto parameter = [&](int index) {
    const Value each = b.reshape(b.cast(node.input(index), x->dtype()), {x->shape()[1]});
    return alignAt(b, each, 1, x->rank());
  };
  Value y = b.reshape(b.composite(how, {b.reshape(x, grouped)}), x->shape());
  y = b.mul(y, parameter(1));
  y = b.add(y, parameter(2));
  const int64_t activation = node.integer("activation");
  if (activation != 0 && activation != 1)
    refuse("attribute 'activation' is {}, not 0 or 1", activation);
  return b.cast(activation == 1 ? swish(b, y, 1) : y, image->dtype());
}

Value groupNorm(const OnnxNode& node, Builder& b, Value x) {
  if (!node.flag("channels_last", true)) return normalizeGroups(node, b, x);
  return toChannelsLast(b, normalizeGroups(node, b, toChannelsFirst(b, x)));
}

Value importGroupNorm(const OnnxNode& node, Builder& b) {
  return groupNorm(node, b, node.input(0, 3));
}

/// The skip is an image, or has an element for each channel of each sample.
Results importSkipGroupNorm(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 3);
  const int channels = node.flag("channels_last", true) ? x->rank() - 1 : 1;
  Value skip = node.input(3);
  if (skip->rank() == 2) {
    Shape shape(x->rank(), 1);
    shape[0] = skip->shape()[0];
    shape[channels] = skip->shape()[1];
    skip = b.reshape(skip, shape);
  }
  Value sum = b.add(x, skip);
  if (node.hasInput(4)) sum = b.add(sum, alignAt(b, node.input(4), channels, x->rank()));
  return std::vector{groupNorm(node, b, sum), sum};
}

Value importBiasAdd(const OnnxNode& node, Builder& b) {
  const Value biased = b.add(node.input(0), node.input(1));
  return b.add(biased, node.input(2));
}

/// The first half of the features, times the GELU of the second.
Value importBiasSplitGelu(const OnnxNode& node, Builder& b) {
  const Value x = b.add(node.input(0, 1), node.input(1));
  const Shape sizes(2, floorDiv(x->shape().back(), 2));
  const std::vector<Value> halves = splitAxis(b, x, x->rank() - 1, sizes);
  return b.mul(halves[0], b.composite(Gelu{}, {halves[1]}));
}

}  // namespace

Operators microsoftDiffusionOperators() {
  return {
      {"com.microsoft.BiasAdd", importBiasAdd},
      {"com.microsoft.BiasSplitGelu", importBiasSplitGelu},
      {"com.microsoft.GroupNorm", importGroupNorm},
      {"com.microsoft.SkipGroupNorm", importSkipGroupNorm},
  };
}

}  // namespace salicon::frontend
