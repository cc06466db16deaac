#include <algorithm>
#include <cmath>

#include "frontend/node/support.h"
#include "frontend/ops/standard/computed_scales.h"
#include "frontend/ops/standard/operators.h"
#include "ir/eval/evaluator.h"
#include "ir/types/limits.h"

// Resize is separable: along each axis a result is a weighted sum of a few source elements. The
// vectors of indices and weights are ordinary nodes, which fold unless the extent is symbolic.
namespace salicon::frontend {
namespace {

struct Method {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubicCoefficient = -0.75;
  bool excludeOutside = false;
  bool antialias = false;
  double extrapolation = 0;
  /// Before opset 11, an axis that shrinks rounds up whatever `rounding` says.
  bool ceilsWhenShrinking = false;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

/// What happens to one axis.
struct Stretch {
  int axis = 0;
  Expr from;
  Expr to;
  /// Absent where it is computed, or is exactly `numerator / denominator`.
  std::optional<double> scale;
  Expr numerator = to;
  Expr denominator = from;
  /// The part of the axis to take, if the method crops, as scalars from 0 to 1.
  Value regionStart = nullptr;
  Value regionEnd = nullptr;
  /// An F32 scalar, if only a run knows the scale.
  Value computedScale = nullptr;
};

Method readMethod(const OnnxNode& node) {
  Method method{node.choice("mode", {"nearest", "linear", "cubic"})};
  method.coordinates =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.cubicCoefficient = node.real("cubic_coeff_a", -0.75);
  method.excludeOutside = node.flag("exclude_outside");
  method.antialias = node.flag("antialias");
  method.extrapolation = node.real("extrapolation_value", 0);
  return method;
}

/// floor(extent * scale), where the product is first rounded to a float, as in other runtimes. That
/// matters where it falls short of a whole number by at most half of a float's spacing there.
Expr flooredFloatProduct(Expr extent, double scale) {
  constexpr int kDigits = 24;
  int shift = 0;
  while (std::ldexp(scale, shift) != std::floor(std::ldexp(scale, shift))) ++shift;
  const auto numerator = static_cast<int64_t>(std::ldexp(scale, shift));
  if (extent.bounds().max > (int64_t{1} << 61) / numerator) {
    refuse("an extent of {} is too large to scale by {}", toString(extent), scale);
  }
  // In units of 2^-shift. The spacing doubles at each power of two, until a float has no fractions.
  const Expr product = extent * numerator;
  Expr halfSpacing = 0;
  int64_t previous = 0;
  for (int bit = std::max(shift - 1, kDigits); bit < std::min(shift + kDigits, 62); ++bit) {
    const int64_t half = bit == shift + kDigits - 1 ? 0 : int64_t{1} << (bit - kDigits);
    halfSpacing = halfSpacing + lessEqual(int64_t{1} << bit, product) * (half - previous);
    previous = half;
  }
  return floorDiv(product + halfSpacing, int64_t{1} << shift);
}

/// A small fraction that scales every extent in the range as `scale` does, if there is one.
std::optional<std::pair<int64_t, int64_t>> equivalentFraction(Interval range, float scale) {
  constexpr int64_t kMostTried = 1 << 22;
  if (range.max > kMostTried || static_cast<float>(range.max) * scale > kMostTried) return {};
  for (int64_t denominator = 1; denominator <= 1024; ++denominator) {
    const int64_t numerator = std::llround(double{scale} * static_cast<double>(denominator));
    if (static_cast<float>(numerator) / static_cast<float>(denominator) != scale) continue;
    for (int64_t each = std::max<int64_t>(range.min, 0); each <= range.max; ++each) {
      const auto scaled = static_cast<int64_t>(static_cast<float>(each) * scale);
      if (scaled != each * numerator / denominator) return {};
    }
    return std::pair(numerator, denominator);
  }
  return {};
}

Expr scaledExtent(Expr extent, double scale) {
  if (std::isnan(scale) || scale <= 0x1p-32 || scale >= 0x1p24)
    refuse("{} cannot be a scale", scale);
  if (extent.isConstant()) requireCountable({extent, static_cast<int64_t>(std::ceil(scale))});
  // The shorter expression lets more of the arithmetic on it cancel.
  const auto single = static_cast<float>(scale);
  if (const auto fraction = equivalentFraction(extent.bounds(), single)) {
    return floorDiv(extent * fraction->first, fraction->second);
  }
  return flooredFloatProduct(extent, single);
}

std::vector<Stretch> byScales(Value x, const Axes& axes, const Reals& scales) {
  requireLength("the list of scales", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr from = x->shape()[axes[i]];
    stretches.push_back({axes[i], from, scaledExtent(from, scales[i]), scales[i]});
  }
  return stretches;
}

/// Where a scale is computed, the size is too, and is read back. The product is rounded as a float,
/// so even a scale of `H / h` does not always give `H`.
std::vector<Stretch> byScalesAt(const OnnxNode& node, Builder& b, const Axes& axes, int index) {
  const Value x = node.input(0);
  const Value scales = node.input(index);
  if (scales->foldable || !isStatic(scales->shape())) return byScales(x, axes, node.realsOf(index));
  requireLength("the list of scales", elementCount(scales->shape()).value(), axes.size());
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Value scale = b.cast(traceElement(b, scales, i), DType::F32);
    if (scale->foldable) {
      stretches.push_back(byScales(x, {axes[i]}, toReals(fold(scale)))[0]);
      continue;
    }
    const Expr from = x->shape()[axes[i]];
    std::optional<int64_t> most = boundOfScaled(node, b, from, scale);
    if (!most) most = node.extentLimit();
    // This is refused, with the flags that would fix the scales.
    if (!most) return byScales(x, axes, node.realsOf(index));
    const Value product = b.mul(b.cast(b.dimension(from), DType::F32), scale);
    const Value size = b.select(b.less(0.0, scale), b.cast(product, DType::I64), b.dimension(-1));
    stretches.push_back({axes[i], from, node.bindExtent(size, *most)});
    stretches.back().computedScale = scale;
  }
  return stretches;
}

std::vector<Stretch> bySizes(const OnnxNode& node, const Axes& axes, const Shape& sizes) {
  requireLength("the list of sizes", sizes.size(), axes.size());
  const Shape extents = pick(node.input(0)->shape(), axes);
  std::vector<Stretch> stretches(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) stretches[i] = {axes[i], extents[i], sizes[i]};
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return stretches;

  const bool fitsInside = policy == "not_larger";
  const auto either = [](Expr condition, Expr first, Expr second) {
    // The clamps change no value, and give the choice tight bounds.
    return max(min(select(condition, first, second), max(first, second)), min(first, second));
  };
  Expr numerator = sizes[0];
  Expr denominator = max(extents[0], 1);
  for (size_t i = 1; i < axes.size(); ++i) {
    const Expr isSmaller = less(sizes[i] * denominator, numerator * extents[i]);
    const Expr decides = fitsInside ? isSmaller : negate(isSmaller);
    numerator = either(decides, sizes[i], numerator);
    denominator = either(decides, max(extents[i], 1), denominator);
  }
  for (Stretch& stretch : stretches) {
    const Expr rounded = floorDiv(2 * stretch.from * numerator + denominator, 2 * denominator);
    stretch.to = fitsInside ? min(rounded, stretch.to) : rounded;
    stretch.numerator = numerator;
    stretch.denominator = denominator;
  }
  return stretches;
}

/// The whole number that the axis is scaled by, if there is one.
std::optional<int64_t> wholeScale(const Stretch& stretch) {
  if (stretch.computedScale) return std::nullopt;
  const int64_t factor = stretch.to.bounds().max / std::max<int64_t>(stretch.from.bounds().max, 1);
  const bool isExact = stretch.to == stretch.from * factor &&
                       (stretch.scale ? *stretch.scale == factor
                                      : stretch.numerator == stretch.denominator * factor);
  return isExact && factor > 0 ? std::optional(factor) : std::nullopt;
}

/// Whether result `i` is source element `i / factor`. Other roundings give a shifted repeat.
bool isRepeat(const Method& method, int64_t factor) {
  if (method.crops() || method.coordinates == "tf_half_pixel_for_nn") return false;
  if (factor == 1) return true;
  if (method.mode != "nearest" || method.coordinates == "align_corners") return false;
  if (method.coordinates == "asymmetric") return method.rounding == "floor";
  return method.rounding.starts_with("round");
}

/// Repeats each element `factors[axis]` times along each axis.
Value repeat(Builder& b, Value x, const Integers& factors) {
  Shape once;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    once.push_back(x->shape()[axis]);
    repeated.push_back(x->shape()[axis]);
    result.push_back(x->shape()[axis] * factors[axis]);
    if (factors[axis] == 1) continue;
    once.emplace_back(1);
    repeated.emplace_back(factors[axis]);
  }
  return b.reshape(b.broadcast(b.reshape(x, once), repeated), result);
}

/// Whether a position's numerator may have more digits than a float.
bool outgrowsFloats(const Stretch& stretch) {
  return !stretch.scale && !stretch.computedScale &&
         (stretch.to * stretch.denominator).bounds().max > 1 << 23;
}

/// Resamples one axis.
class Sampler {
 public:
  Sampler(Builder& b, const Method& method, const Stretch& stretch, DType dtype)
      : b_(b),
        method_(method),
        stretch_(stretch),
        real_(dtype == DType::F64 || outgrowsFloats(stretch) ? DType::F64 : DType::F32),
        table_(method.antialias && method.mode != "nearest" ? Shape{stretch.to, 2 * reach()}
                                                            : Shape{stretch.to}),
        positions_(sourcePositions()) {}

  Value sample(Value x) const {
    if (method_.mode == "nearest") return elementsAt(x, nearest());
    return method_.antialias ? antialias(x) : interpolate(x);
  }

  /// Fills the results whose position lies beyond the source.
  Value extrapolate(Value y) const {
    const Value positions = table_.size() == 1 ? positions_ : rowOf(b_, positions_, 1, 0);
    return b_.select(along(y, isInside(positions, b_.cast(b_.dimension(stretch_.from - 1), real_))),
                     y, b_.scalar(y->dtype(), method_.extrapolation));
  }

 private:
  /// Everything has the whole table's shape, because what is computed and then broadcast is stored,
  /// and for an open extent that would take a launch for each step of the arithmetic.
  Value counting(Expr start, Expr step) const {
    return b_.reshape(b_.iota(elementCount(table_), start, step), table_);
  }
  Value real(Expr expr) const { return b_.cast(counting(expr, 0), real_); }
  /// A table's row, by Div, or its column, by Rem.
  Value coordinate(Opcode which) const {
    const Value flat = counting(0, 1);
    return b_.cast(table_.size() == 1 ? flat : b_.map(which, {flat, counting(table_[1], 0)}),
                   real_);
  }
  Value along(Value x, Value vector) const { return alignAt(b_, vector, stretch_.axis, x->rank()); }

  /// Multiplies before it divides, so that a position that is a whole number comes out exact.
  Value unscale(Value x) const {
    if (stretch_.scale) return b_.div(x, *stretch_.scale);
    if (stretch_.computedScale) return b_.div(x, b_.cast(stretch_.computedScale, real_));
    return b_.div(b_.mul(x, real(stretch_.denominator)), real(stretch_.numerator));
  }

  /// In a run that leaves the axis as it is, all of a result's taps read its own element, and with
  /// one weight. A weight of 0 would spread a NaN, and make one of an infinity.
  Value unlessUnchanged(Value usual, Value unchanged) const {
    if (stretch_.scale || !isRepeat(method_, 1)) return usual;
    if (stretch_.computedScale)
      return b_.select(b_.map(Opcode::Equal, stretch_.computedScale, 1.0), unchanged, usual);
    const Expr stays = equal(stretch_.numerator, stretch_.denominator);
    return stays == 0 ? usual
                      : b_.select(b_.cast(counting(stays, 0), DType::Bool), unchanged, usual);
  }

  Value ifSeveral(Value several, Value single) const {
    return b_.select(b_.less(1.0, real(stretch_.to)), several, single);
  }

  Value sourcePositions() const {
    const std::string& kind = method_.coordinates;
    const Value index = coordinate(Opcode::Div);
    if (kind == "asymmetric") return unscale(index);
    if (kind == "align_corners" || method_.crops()) {
      const Value last = real(stretch_.from - 1);
      const Value aligned = b_.div(b_.mul(index, last), real(max(stretch_.to - 1, 1)));
      if (!method_.crops()) return aligned;
      const Value offset = ifSeveral(aligned, b_.mul(last, 0.5));
      const Value start = b_.cast(stretch_.regionStart, real_);
      const Value part = b_.sub(b_.cast(stretch_.regionEnd, real_), start);
      const Value moved = b_.mul(offset, part);
      return b_.add(moved, b_.mul(last, start));
    }
    const Value center = unscale(b_.add(index, 0.5));
    if (kind == "tf_half_pixel_for_nn") return center;
    const Value position = b_.sub(center, 0.5);
    if (kind == "half_pixel") return position;
    if (kind == "pytorch_half_pixel") return ifSeveral(position, b_.scalar(real_, 0));
    return b_.add(position, b_.mul(b_.sub(real(stretch_.from), unscale(real(stretch_.to))), 0.5));
  }

  Value nearest() const {
    const std::string& rounding = method_.rounding;
    if (method_.ceilsWhenShrinking && stretch_.computedScale) {
      const Value above = b_.map(Opcode::Ceil, {positions_});
      const Value below = b_.map(Opcode::Floor, {positions_});
      return b_.select(b_.less(stretch_.computedScale, 1.0), above, below);
    }
    if (method_.ceilsWhenShrinking && stretch_.scale < 1.0)
      return b_.map(Opcode::Ceil, {positions_});
    if (rounding == "floor") return b_.map(Opcode::Floor, {positions_});
    if (rounding == "ceil") return b_.map(Opcode::Ceil, {positions_});
    if (rounding == "round_prefer_ceil") return b_.map(Opcode::Floor, {b_.add(positions_, 0.5)});
    return b_.map(Opcode::Ceil, {b_.sub(positions_, 0.5)});
  }

  Value isInside(Value position, Value last) const {
    const Value fromZero = b_.map(Opcode::LessEqual, 0.0, position);
    const Value toLast = b_.map(Opcode::LessEqual, {position, last});
    return b_.map(Opcode::And, {fromZero, toLast});
  }

  Value elementsAt(Value x, Value position) const {
    const Value index = b_.max(b_.cast(position, DType::I64), 0.0);
    const Value inside = b_.min(index, b_.dimension(stretch_.from - 1));
    // Each is read for every element of the other axes.
    return b_.gather(x, inside->foldable ? inside : b_.materialize(inside), stretch_.axis);
  }

  /// The weight of a source element at this distance: a triangle, or Keys' cubic.
  Value filter(Value distance) const {
    if (method_.mode == "linear") return b_.max(b_.sub(1.0, distance), 0.0);
    const double a = method_.cubicCoefficient;
    const Value d = b_.min(distance, 2.0);
    const Value near = b_.add(b_.mul(b_.sub(b_.mul(d, a + 2), a + 3), b_.mul(d, d)), 1.0);
    const Value far = b_.mul(b_.mul(b_.sub(d, 1.0), a), power(b_, b_.sub(d, 2.0), 2));
    return b_.select(b_.less(d, 1.0), near, far);
  }

  /// How far the filter reaches to either side.
  int support() const { return method_.mode == "linear" ? 1 : 2; }

  Value weightOf(Value tap, Value offset) const {
    const Value weight = filter(b_.map(Opcode::Abs, {offset}));
    if (!method_.excludeOutside) return weight;
    return b_.mul(weight, b_.cast(isInside(tap, real(stretch_.from - 1)), real_));
  }

  Value interpolate(Value x) const {
    const Value below = b_.map(Opcode::Floor, {positions_});
    std::vector<Value> taps;
    std::vector<Value> weights;
    Value total = b_.scalar(real_, 0);
    for (int offset = 1 - support(); offset <= support(); ++offset) {
      const Value tap = b_.add(below, static_cast<double>(offset));
      taps.push_back(unlessUnchanged(tap, below));
      weights.push_back(unlessUnchanged(weightOf(tap, b_.sub(tap, positions_)),
                                        b_.scalar(real_, 0.5 / support())));
      total = b_.add(total, weights.back());
    }

    Value sum = nullptr;
    for (size_t i = 0; i < taps.size(); ++i) {
      const Value weight =
          b_.cast(method_.excludeOutside ? b_.div(weights[i], total) : weights[i], x->dtype());
      const Value term = b_.mul(elementsAt(x, taps[i]), along(x, weight));
      sum = sum ? b_.add(sum, term) : term;
    }
    return sum;
  }

  /// With antialiasing, the filter widens as much as the axis shrinks.
  Expr reach() const {
    const Expr shrunk = stretch_.scale
                            ? static_cast<int64_t>(std::ceil(support() / *stretch_.scale))
                            : ceilDiv(support() * stretch_.denominator, max(stretch_.numerator, 1));
    return max(shrunk, support());
  }

  /// Its taps are an axis, which is reduced.
  Value antialias(Value x) const {
    const Value below = b_.map(Opcode::Floor, {positions_});
    const Value taps = b_.add(below, b_.add(coordinate(Opcode::Rem), real(1 - reach())));
    const Value width = b_.max(unscale(b_.scalar(real_, 1)), 1.0);
    Value weights = weightOf(taps, b_.div(b_.sub(taps, positions_), width));
    weights = unlessUnchanged(weights, b_.scalar(real_, 1));
    weights = b_.cast(b_.div(weights, b_.reduce(Opcode::Add, weights, {1}, true)), x->dtype());
    const Value elements = elementsAt(x, unlessUnchanged(taps, below));
    return b_.reduce(Opcode::Add, b_.mul(elements, along(elements, weights)), {stretch_.axis + 1});
  }

  Builder& b_;
  const Method& method_;
  Stretch stretch_;
  DType real_;
  /// Of indices and weights: [results], or with antialiasing [results, taps].
  Shape table_;
  /// Where each result lies in the source.
  Value positions_;
};

Value resize(Builder& b, Value x, const Method& method, const std::vector<Stretch>& stretches) {
  const DType dtype = x->dtype();
  const bool rounds = method.mode != "nearest" && !isFloat(dtype);
  if (rounds) x = b.cast(x, DType::F32);
  Integers repeats(x->rank(), 1);
  std::vector<Sampler> samplers;
  for (const Stretch& stretch : stretches) {
    const std::optional<int64_t> factor = wholeScale(stretch);
    if (factor && isRepeat(method, *factor)) {
      repeats[stretch.axis] = *factor;
      continue;
    }
    b.require(lessEqual(min(stretch.to, 1), stretch.from),
              fmt::format("axis {} is empty", stretch.axis));
    x = samplers.emplace_back(b, method, stretch, dtype).sample(x);
  }
  for (const Sampler& sampler : samplers) {
    if (method.crops()) x = sampler.extrapolate(x);
  }
  return repeat(b, b.cast(rounds ? b.map(Opcode::Round, {x}) : x, dtype), repeats);
}

Value importUpsample(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const bool isNearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  const Method method{.mode = isNearest ? "nearest" : "linear", .ceilsWhenShrinking = true};
  const Axes axes = allAxes(x->rank());
  if (node.hasInput(1)) return resize(b, x, method, byScalesAt(node, b, axes, 1));
  const Reals scales = node.has("height_scale")
                           ? Reals{1, 1, node.real("height_scale"), node.real("width_scale")}
                           : node.reals("scales");
  return resize(b, x, method, byScales(x, axes, scales));
}

Value importResize(const OnnxNode& node, Builder& b) {
  if (node.opset() < 11) return importUpsample(node, b);
  const Value x = node.input(0);
  const Method method = readMethod(node);
  const Axes axes =
      node.has("axes") ? toAxes(node.integers("axes"), x->rank()) : allAxes(x->rank());
  const bool hasSizes = node.hasInput(3) && elementCount(node.input(3)->shape()) != 0;
  // Exporters fill in what the node does not use.
  if (hasSizes) node.ignoreInputs({2});
  if (!hasSizes) node.ignore({"keep_aspect_ratio_policy"});
  if (!method.crops()) node.ignoreInputs({1});
  std::vector<Stretch> stretches = hasSizes
                                       ? bySizes(node, axes, checkedShape(b, node.expressionsOf(3)))
                                       : byScalesAt(node, b, axes, 2);
  if (method.crops()) {
    const int64_t count = std::ssize(axes);
    const Value region = b.reshape(node.input(1), {2 * count});
    for (int64_t i = 0; i < count; ++i) {
      stretches[i].regionStart = rowOf(b, region, 0, i);
      stretches[i].regionEnd = rowOf(b, region, 0, count + i);
    }
  }
  return resize(b, x, method, stretches);
}

}  // namespace

Operators resizeOperators() {
  constexpr std::string_view kLimits = "Scales that depend on data need a bound on the sizes";
  return {{"Resize", importResize, kLimits}, {"Upsample", importUpsample, kLimits}};
}

}  // namespace salicon::frontend
