// The experimental operators that ONNX has withdrawn, and that older converted models still hold.
#include "frontend/node/support.h"
#include "frontend/ops/standard/activation.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

/// A function of each element, with the attributes `alpha` and `beta`.
Operator withTwoParameters(std::string_view name, double defaultBeta,
                           Value (*function)(Builder&, Value x, double alpha, double beta)) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const Value y = function(b, widenToFloat(b, node.input(0)), node.real("alpha", 1),
                                     node.real("beta", defaultBeta));
            return b.cast(y, node.input(0)->dtype());
          }};
}

Value affine(Builder& b, Value x, double alpha, double beta) {
  return b.add(b.mul(x, alpha), beta);
}

Value importScale(const OnnxNode& node, Builder& b) {
  return b.mul(node.input(0), node.real("scale", 1));
}

Value importImageScaler(const OnnxNode& node, Builder& b) {
  const Value x = widenToFloat(b, node.input(0, 2));
  Value y = b.mul(x, node.real("scale", 1));
  if (const Reals bias = node.reals("bias", Reals{}); !bias.empty()) {
    const Value each = b.constant(Tensor::ofReals(x->dtype(), {std::ssize(bias)}, bias));
    b.require(equal(x->shape()[1], std::ssize(bias)),
              "attribute 'bias' needs an element for each channel");
    y = b.add(y, alignAt(b, each, 1, x->rank()));
  }
  return b.cast(y, node.input(0)->dtype());
}

/// The border is left, top, right and bottom. `scale` is the height and the width to keep.
Value importCrop(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const Integers border = node.integers("border");
  const Integers kept = node.integers("scale", Integers{});
  requireLength("the shape of input 0", x->rank(), 4);
  requireLength("attribute 'border'", border.size(), 4);
  if (!kept.empty()) requireLength("attribute 'scale'", kept.size(), 2);
  for (int i = 0; i < 2; ++i) {
    const Expr extent = x->shape()[2 + i];
    const Expr start = border[1 - i];
    const Expr count = kept.empty() ? extent - start - border[3 - i] : kept[i];
    b.require(both(lessEqual(0, start), lessEqual(start + count, extent)),
              fmt::format("the crop does not lie within {}", toString(node.input(0)->type)));
    x = b.slice(x, 2 + i, start, count);
  }
  return x;
}

}  // namespace

Operators withdrawnOperators() {
  return {
      withTwoParameters("Affine", 0, affine),
      {"Crop", importCrop},
      {"ImageScaler", importImageScaler},
      withTwoParameters("ParametricSoftplus", 1, scaledSmoothRamp),
      {"Scale", importScale},
      withTwoParameters("ScaledTanh", 1, scaledTanh),
  };
}

}  // namespace salicon::frontend
