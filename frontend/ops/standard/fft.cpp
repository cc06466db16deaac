// A Fourier composite is short enough for one task's fast memory, and has only small prime factors.
// A longer transform is split into those, as Cooley and Tukey do. One with a large prime factor, or
// of an open length, is a convolution by transforms of a better length, as Bluestein has it.
#include "frontend/ops/standard/fft.h"

#include <bit>

#include "frontend/node/conditions.h"
#include "ir/graph/axes.h"
#include "ir/graph/fourier.h"

namespace salicon::frontend {
namespace {

/// Up to these lengths a matmul is faster than an FFT, and than Bluestein's three.
constexpr int64_t kLongestMatmul = 32;
constexpr int64_t kLongestAwkwardMatmul = 128;

/// The longest composite for these lines. Where they are few, splitting makes more of them, to fill
/// vectors and multiprocessors.
int64_t longestStageFor(Value x) {
  return (x->shape()[0] * x->shape()[2]).bounds().max >= 16 ? 1024 : 256;
}

bool hasOnlyFactorsUpTo(int64_t largest, int64_t number) {
  for (int64_t factor = 2; factor <= largest; ++factor) {
    while (number % factor == 0) number /= factor;
  }
  return number == 1;
}

/// The lengths of the stages, whose product is `length`.
Shape stagesOf(int64_t length, int64_t longest) {
  if (length <= longest) return {length};
  int64_t first = 1;
  for (int64_t factor = 2; factor <= longest && factor * factor <= length; ++factor) {
    if (length % factor == 0) first = factor;
  }
  Shape stages = stagesOf(length / first, longest);
  stages.insert(stages.begin(), first);
  return stages;
}

/// Powers of two, as near to one another as they can be, whose product is the first to reach
/// `least`.
Shape powersOfTwoReaching(Expr least, int64_t longest) {
  const auto bitsFor = [](int64_t count) -> int {
    return std::bit_width(static_cast<uint64_t>(std::max<int64_t>(count, 1) - 1));
  };
  const int bits = bitsFor(least.bounds().max);
  const int count = (bits + bitsFor(longest) - 1) / bitsFor(longest);
  Shape stages(count, 1);
  for (int bit = 0; bit < bits; ++bit) {
    Expr& stage = stages[bit % count];
    stage = max(stage, less(int64_t{1} << bit, least) * (int64_t{2} << (bit / count)));
  }
  return stages;
}

/// [outer, count, inner, parts] as [outer, length, inner, 2].
Value padded(Builder& b, Value x, Expr length) {
  return b.pad(x, Shape(4, 0), {0, length - x->shape()[1], 0, 2 - x->shape()[3]});
}

/// Multiplies `x` by `factors` unless they are null, and transforms it.
Value transformInStages(Builder& b, Value x, Value factors, std::span<const Expr> stages,
                        bool inverse) {
  // Whatever is held in memory cannot be folded.
  const auto stored = [&](Value value) { return x->foldable ? value : b.materialize(value); };
  const auto [outer, length, inner] = std::tuple(x->shape()[0], x->shape()[1], x->shape()[2]);
  const Expr first = stages.front();
  const Expr rest = elementCount(stages.subspan(1));
  const Shape split{outer, first, rest * inner, 2};
  std::vector operands{b.reshape(x, split),
                       stored(rootsOfUnity(b, b.iota(first), first, false, x->dtype()))};
  if (factors) operands.push_back(b.reshape(b.broadcast(factors, x->shape()), split));
  const Value partly = b.composite(Fourier{inverse}, std::move(operands));
  if (stages.size() == 1) return partly;

  // Stored as it is, so that the next stage transposes as it reads, which costs less than writing.
  const Value grid = b.reshape(stored(partly), {outer, first, rest, inner, 2});
  const Value turned = b.reshape(b.permute(grid, {0, 2, 1, 3, 4}), {outer, rest, first * inner, 2});
  const Value exponents = b.mul(alignAt(b, b.iota(rest), 0, 3), alignAt(b, b.iota(first), 1, 3));
  const Value twiddles = stored(rootsOfUnity(b, exponents, length, inverse, x->dtype()));
  const Value spread =
      b.reshape(b.broadcast(twiddles, {rest, first, inner, 2}), {rest, first * inner, 2});
  return b.reshape(transformInStages(b, turned, spread, stages.subspan(1), inverse), x->shape());
}

/// nk = (n^2 + k^2 - (k - n)^2) / 2, so the transform is a convolution with a chirp, between two
/// multiplications by its conjugate.
Value transformByBluestein(Builder& b, Value x, Expr length, Expr wanted, bool inverse) {
  Shape stages;
  if (length.isConstant()) {
    int64_t smooth = 2 * length.value() - 1;
    while (!hasOnlyFactorsUpTo(5, smooth)) ++smooth;
    stages = stagesOf(smooth, longestStageFor(x));
  } else {
    stages = powersOfTwoReaching(2 * length - 1, longestStageFor(x));
  }
  const Expr longer = elementCount(stages);
  const DType dtype = x->dtype();
  const DType ofTables = length.isConstant() ? DType::F64 : dtype;
  const Value positions = b.iota(length);
  const Value squares = b.map(Opcode::Rem, {b.mul(positions, positions), b.dimension(2 * length)});
  const Value chirp = rootsOfUnity(b, squares, 2 * length, inverse, ofTables);
  const auto asLine = [&](Value table) { return b.reshape(table, {1, table->shape()[0], 1, 2}); };

  const Value distances = b.min(b.iota(longer), b.iota(longer, longer, -1));
  const Value mirrored = b.gather(chirp, b.min(distances, b.dimension(length - 1)), 0);
  const Value isNear = withAxis(b, b.less(distances, b.dimension(length)), 1);
  const Value filter =
      b.div(onlyWhere(b, isNear, conjugate(b, mirrored)), b.cast(b.dimension(longer), ofTables));
  const Value response = transformInStages(b, asLine(filter), nullptr, stages, false);

  const Value rounded = asLine(b.materialize(b.cast(chirp, dtype)));
  x = transformInStages(b, padded(b, x, longer), padded(b, rounded, longer), stages, false);
  x = transformInStages(b, x, b.materialize(b.cast(response, dtype)), stages, true);
  return complexProduct(b, b.slice(x, 1, 0, wanted), b.slice(rounded, 1, 0, wanted));
}

}  // namespace

Value fourierTransform(Builder& b, Value x, Expr length, Expr wanted, bool inverse) {
  const int64_t bound = length.bounds().max;
  const bool isSmooth = length.isConstant() && hasOnlyFactorsUpTo(Fourier::kLargestPrime, bound);
  if (bound <= (isSmooth ? kLongestMatmul : kLongestAwkwardMatmul)) {
    return transformByMatmul(b, x, length, wanted, inverse);
  }
  const auto directly = [&](const Shape& stages) {
    const Value whole = padded(b, x, elementCount(stages));
    return b.slice(transformInStages(b, whole, nullptr, stages, inverse), 1, 0, wanted);
  };
  if (isSmooth) return directly(stagesOf(bound, longestStageFor(x)));
  if (length.isConstant()) return transformByBluestein(b, x, length, wanted, inverse);
  const Shape stages = powersOfTwoReaching(length, longestStageFor(x));
  return b.branch(
      equal(elementCount(stages), length), [&] { return Builder::Values{directly(stages)}; },
      [&] { return Builder::Values{transformByBluestein(b, x, length, wanted, inverse)}; })[0];
}

}  // namespace salicon::frontend
