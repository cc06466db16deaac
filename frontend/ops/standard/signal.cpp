// The last axis of a signal holds a real part and, maybe, an imaginary one.
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/fft.h"
#include "frontend/ops/standard/operators.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

void requireParts(Value x) {
  if (x->shape().back() == 1 || x->shape().back() == 2) return;
  refuse("the last axis of {} must hold a real part, or a real and an imaginary one",
         toString(x->type));
}

Expr halfOf(Expr length) { return floorDiv(length, 2) + 1; }

/// Each term of a one-sided spectrum also stands for its mirror image, unless it is its own.
Value withMirrorImages(Builder& b, Value x, Expr length) {
  const Value twice = alignAt(b, b.iota(x->shape()[1], 0, 2), 1, 4);
  const Value isOwnImage =
      eitherOf(b, isEqual(b, twice, 0.0), isEqual(b, twice, b.dimension(length)));
  return b.select(isOwnImage, x, b.mul(x, 2.0));
}

Value importDFT(const OnnxNode& node, Builder& b) {
  const Value signal = node.input(0, 2);
  requireParts(signal);
  const int rank = signal->rank();
  const int axis = node.hasInput(2) ? toAxis(node.scalarOf(2).integer, rank)
                                    : node.axis(rank, node.opset() < 20 ? 1 : -2);
  if (axis == rank - 1) refuse("its axis is the last, which holds the parts of a number");
  const bool inverse = node.flag("inverse");
  const bool fromHalf = node.flag("onesided") && inverse;
  const bool toHalf = node.flag("onesided") && !inverse;
  const Expr given = signal->shape()[axis];
  const Expr length = node.hasInput(1) ? node.expressionOf(1) : fromHalf ? 2 * given - 2 : given;
  b.require(less(0, length),
            fmt::format("its length is {}, but must be positive", toString(length)));

  requireModest(length.constant().value_or(0), "its length");
  Shape shape = signal->shape();
  const Expr outer = elementCount(std::span(shape).first(axis));
  const Expr inner = elementCount(std::span(shape).subspan(axis + 1, rank - axis - 2));
  Value x = b.reshape(widen(b, signal), {outer, given, inner, shape.back()});
  x = b.slice(x, 1, 0, min(given, fromHalf ? halfOf(length) : length));
  if (fromHalf) x = withMirrorImages(b, x, length);
  x = fourierTransform(b, x, length, toHalf ? halfOf(length) : length, inverse);
  if (inverse) x = b.div(x, b.cast(b.dimension(length), x->dtype()));
  if (fromHalf) x = b.slice(x, 3, 0, 1);
  shape[axis] = x->shape()[1];
  shape.back() = x->shape().back();
  return b.cast(b.reshape(x, shape), signal->dtype());
}

Value importSTFT(const OnnxNode& node, Builder& b) {
  // PyTorch leaves out the last axis of a real signal.
  const Value signal = alignAt(b, widen(b, node.input(0, 2)), 0, 3);
  requireParts(signal);
  const Expr length = node.hasInput(3)   ? node.scalarOf(3).integer
                      : node.hasInput(2) ? elementCount(node.input(2)->shape())
                                         : signal->shape()[1];
  if (!length.isConstant()) refuse("a frame needs a fixed length, not {}", toString(length));
  const Value windows = b.view(signal, Window{1, length.value(), node.scalarOf(1).integer});
  Value frames = b.permute(windows, {0, 1, 3, 2});
  if (node.hasInput(2)) frames = b.mul(frames, b.reshape(widen(b, node.input(2)), {length, 1}));
  const Expr wanted = node.flag("onesided", true) ? halfOf(length) : length;
  const Value lines = withAxis(b, mergeLeadingAxes(b, frames, 2), 2);
  const Value spectra = fourierTransform(b, lines, length, wanted, /*inverse=*/false);
  return b.cast(b.reshape(spectra, {frames->shape()[0], frames->shape()[1], wanted, 2}),
                node.input(0)->dtype());
}

/// Each band is a triangle over the spectrum's bins. Their corners are evenly spaced in mels, which
/// are a multiple of log(1 + hertz / 700).
Value importMelWeightMatrix(const OnnxNode& node, Builder& b) {
  const Expr bands = node.expressionOf(0);
  const Expr length = node.expressionOf(1);
  const Shape shape = checkedShape(b, {halfOf(length), bands});
  const auto real = [&](Value value) { return b.cast(value, DType::F64); };
  const auto mels = [&](int index) {
    return logOfOnePlus(b, b.div(real(toScalar(b, node.input(index))), 700.0));
  };
  const Value lowest = mels(3);
  const Value step = b.div(b.sub(mels(4), lowest), real(b.dimension(bands + 2)));
  const Value corners = b.add(lowest, b.mul(real(b.iota(bands + 2)), step));
  const Value hertz = b.mul(b.sub(b.map(Opcode::Exp, {corners}), 1.0), 700.0);
  const Value scaled = b.mul(hertz, real(b.dimension(length + 1)));
  const Value bins = b.map(Opcode::Floor, {b.div(scaled, real(toScalar(b, node.input(2))))});

  const Value bin = alignAt(b, real(b.iota(shape[0])), 0, 2);
  const Value peak = b.slice(bins, 0, 1, bands);
  const Value left = b.slice(bins, 0, 0, bands);
  const Value right = b.slice(bins, 0, 2, bands);
  const Value foot = b.select(b.less(bin, peak), left, right);
  const Value distance = b.map(Opcode::Abs, {b.sub(bin, peak)});
  const Value width = b.max(b.map(Opcode::Abs, {b.sub(foot, peak)}), 1.0);
  return b.cast(b.max(b.sub(1.0, b.div(distance, width)), 0.0),
                node.dtype("output_datatype", DType::F32));
}

}  // namespace

Operators signalOperators() {
  return {{"DFT", importDFT, "The axis is constant"},
          {"MelWeightMatrix", importMelWeightMatrix},
          {"STFT", importSTFT, "The frames' step and length are constant"}};
}

}  // namespace salicon::frontend
