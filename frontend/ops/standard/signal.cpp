// A Fourier transform is a matmul, which the tiled kernels run. A long one is split into
// shorter ones, as Cooley and Tukey do. The last axis holds a real part and, maybe, an imaginary
// one.
#include <numbers>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// Up to here, one product is faster than two smaller ones and the passes over memory between them.
constexpr int64_t kLongestDirect = 512;

class Fourier {
 public:
  Fourier(Builder& b, bool inverse) : b_(b), sign_(inverse ? -1 : 1) {}

  /// The first `wanted` terms of each line of [lines, count, parts], zero-padded to `length`.
  Value transform(Value x, Expr length, Expr wanted) const {
    const auto [lines, count, parts] = std::tuple(x->shape()[0], x->shape()[1], x->shape()[2]);
    const int64_t outer = length.isConstant() ? factorOf(length.value()) : 1;
    if (outer == 1) {
      const Value matrix = rotations(count, wanted, parts, length, x->dtype());
      return b_.contract(x, {0, 3, 4}, matrix, {3, 1, 4, 2}, 3);
    }
    const Expr inner = floorDiv(length, outer);
    const auto transposed = [&](Value value, Expr rows, Expr columns) {
      const Value grid = b_.reshape(value, {lines, rows, columns, value->shape().back()});
      return mergeLeadingAxes(b_, b_.permute(grid, {0, 2, 1, 3}), 2);
    };
    x = transposed(b_.pad(x, {0, 0, 0}, {0, length - count, 0}), outer, inner);
    x = b_.reshape(transform(x, outer, outer), {lines, inner, outer, 2, 1});
    x = b_.reduce(Opcode::Add, b_.mul(x, rotations(inner, outer, 2, length, x->dtype())), {3});
    x = transform(transposed(x, inner, outer), inner, inner);
    return b_.slice(b_.reshape(transposed(x, outer, inner), {lines, length, 2}), 1, 0, wanted);
  }

 private:
  /// The largest factor up to the square root of a length that is worth splitting, or else 1.
  static int64_t factorOf(int64_t length) {
    int64_t best = 1;
    for (int64_t factor = 2; length > kLongestDirect && factor * factor <= length; ++factor) {
      if (length % factor == 0) best = factor;
    }
    return best;
  }

  /// [n, k, part, result's part]: multiplication by exp(-2 pi i n k / length), or its inverse.
  /// Angles are reduced as integers, so that large ones lose nothing and a right angle gives
  /// exactly 0.
  Value rotations(Expr count, Expr wanted, Expr parts, Expr length, DType dtype) const {
    const auto along = [&](int axis, Expr extent, Expr step) {
      return alignAt(b_, b_.iota(extent, 0, step), axis, 4);
    };
    const auto modulo = [&](Value x, Expr divisor) {
      return b_.map(Opcode::Rem, {x, b_.dimension(divisor)});
    };
    const Value product = b_.mul(along(0, count, 4 * sign_), along(1, wanted, 1));
    const Value shift = b_.sub(along(3, 2, length), along(2, parts, length));
    const Value quarters = modulo(b_.map(Opcode::Abs, {b_.add(product, shift)}), 4 * length);
    const Value tripCount =
        b_.div(b_.cast(quarters, DType::F64), b_.cast(b_.dimension(4 * length), DType::F64));
    const Value cosine = b_.map(Opcode::Cos, {b_.mul(tripCount, 2 * std::numbers::pi)});
    const Value isRightAngle = isEqual(b_, modulo(quarters, 2 * length), b_.dimension(length));
    return b_.cast(onlyWhere(b_, isFalse(b_, isRightAngle), cosine), dtype);
  }

  Builder& b_;
  int sign_;
};

void requireParts(Value x) {
  if (x->shape().back() == 1 || x->shape().back() == 2) return;
  refuse("the last axis of {} must hold a real part, or a real and an imaginary one",
         toString(x->type));
}

Expr halfOf(Expr length) { return floorDiv(length, 2) + 1; }

/// Each term of a one-sided spectrum also stands for its mirror image, unless it is its own.
Value withMirrorImages(Builder& b, Value x, Expr length) {
  const Value twice = alignAt(b, b.iota(x->shape()[1], 0, 2), 1, 3);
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
  const Value moved = moveAxis(b, widen(b, signal), axis, rank - 2);
  Value x = mergeLeadingAxes(b, moved, rank - 2);
  x = b.slice(x, 1, 0, min(given, fromHalf ? halfOf(length) : length));
  if (fromHalf) x = withMirrorImages(b, x, length);
  x = Fourier(b, inverse).transform(x, length, toHalf ? halfOf(length) : length);
  if (inverse) x = b.div(x, b.cast(b.dimension(length), x->dtype()));
  if (fromHalf) x = b.slice(x, 2, 0, 1);

  Shape shape = moved->shape();
  shape[rank - 2] = x->shape()[1];
  shape[rank - 1] = x->shape()[2];
  return b.cast(moveAxis(b, b.reshape(x, shape), rank - 2, axis), signal->dtype());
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
  const Value spectra = Fourier(b, false).transform(mergeLeadingAxes(b, frames, 2), length, wanted);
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
  return {{"DFT", importDFT,
           "The axis is constant. A prime or dynamic length of N takes a matrix of N by N"},
          {"MelWeightMatrix", importMelWeightMatrix},
          {"STFT", importSTFT, "The frames' step and length are constant"}};
}

}  // namespace salicon::frontend
