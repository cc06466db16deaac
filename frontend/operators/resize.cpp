#include <algorithm>
#include <cmath>

#include "frontend/operators/support.h"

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

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

/// What happens to one axis.
struct Stretch {
  int axis = 0;
  Expr from;
  Expr to;
  /// Absent where it is exactly `to / from`.
  std::optional<double> scale;
  /// The part of the axis to take, if the method crops.
  double regionStart = 0;
  double regionEnd = 1;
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

/// floor(extent * scale), with the product rounded to a float as other runtimes round it.
Expr scaledExtent(Expr extent, double scale) {
  if (std::isnan(scale) || scale <= 0 || scale >= 0x1p24) refuse("{} cannot be a scale", scale);
  if (extent.isConstant()) {
    if (scale == std::floor(scale)) return extent * static_cast<int64_t>(scale);
    return static_cast<int64_t>(static_cast<float>(extent.value()) * static_cast<float>(scale));
  }
  for (int denominator = 1; denominator <= 1024; ++denominator) {
    const double numerator = std::round(scale * denominator);
    if (static_cast<float>(numerator / denominator) == static_cast<float>(scale)) {
      return floorDiv(extent * static_cast<int64_t>(numerator), denominator);
    }
  }
  refuse("a scale of {} needs a fixed extent, not {}", scale, toString(extent));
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

std::vector<Stretch> bySizes(const OnnxNode& node, const Axes& axes, const Shape& sizes) {
  requireLength("the list of sizes", sizes.size(), axes.size());
  const Shape extents = pick(node.input(0)->shape(), axes);
  std::vector<Stretch> stretches(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) stretches[i] = {axes[i], extents[i], sizes[i]};
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return stretches;

  if (!isStatic(extents) || !isStatic(sizes) || elementCount(extents) == 0) {
    refuse("keeping the aspect ratio needs fixed extents, none of them 0");
  }
  Reals ratios;
  for (const Stretch& stretch : stretches) {
    ratios.push_back(static_cast<double>(stretch.to.value()) / stretch.from.value());
  }
  const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (Stretch& stretch : stretches) {
    stretch.scale = scale;
    stretch.to = std::llround(scale * stretch.from.value());
  }
  return stretches;
}

/// The whole number that the axis is scaled by, if there is one.
std::optional<int64_t> wholeScale(const Stretch& stretch) {
  const int64_t factor = stretch.to.bounds().max / std::max<int64_t>(stretch.from.bounds().max, 1);
  const bool isExact =
      stretch.to == stretch.from * factor && stretch.scale.value_or(factor) == factor;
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

/// Resamples one axis.
class Sampler {
 public:
  Sampler(Builder& b, const Method& method, const Stretch& stretch, DType dtype)
      : b_(b),
        method_(method),
        stretch_(stretch),
        real_(dtype == DType::F64 ? DType::F64 : DType::F32),
        positions_(sourcePositions()) {}

  Value sample(Value x) const {
    return method_.mode == "nearest" ? elementsAt(x, nearest()) : interpolate(x);
  }

  /// Fills the results whose position lies beyond the source.
  Value extrapolate(Value y) const {
    return b_.select(along(y, isInside(positions_)), y,
                     b_.scalar(y->dtype(), method_.extrapolation));
  }

 private:
  Value real(Expr expr) const { return b_.cast(b_.dimension(expr), real_); }
  Value along(Value x, Value vector) const { return alignAt(b_, vector, stretch_.axis, x->rank()); }

  /// Multiplies before it divides, so that a position that is a whole number comes out exact.
  Value unscale(Value x) const {
    if (stretch_.scale) return b_.div(x, *stretch_.scale);
    return b_.div(b_.mul(x, real(stretch_.from)), real(stretch_.to));
  }

  Value ifSeveral(Value several, Value single) const {
    return b_.select(b_.less(1.0, real(stretch_.to)), several, single);
  }

  Value sourcePositions() const {
    const std::string& kind = method_.coordinates;
    const Value index = b_.cast(b_.iota(stretch_.to), real_);
    if (kind == "asymmetric") return unscale(index);
    if (kind == "align_corners" || method_.crops()) {
      const Value last = real(stretch_.from - 1);
      const Value aligned = b_.div(b_.mul(index, last), real(max(stretch_.to - 1, 1)));
      if (!method_.crops()) return aligned;
      const Value offset = ifSeveral(aligned, b_.mul(last, 0.5));
      return b_.add(b_.mul(offset, stretch_.regionEnd - stretch_.regionStart),
                    b_.mul(last, stretch_.regionStart));
    }
    const Value centre = unscale(b_.add(index, 0.5));
    if (kind == "tf_half_pixel_for_nn") return centre;
    const Value position = b_.sub(centre, 0.5);
    if (kind == "half_pixel") return position;
    if (kind == "pytorch_half_pixel") return ifSeveral(position, b_.scalar(real_, 0));
    return b_.add(position, b_.mul(b_.sub(real(stretch_.from), unscale(real(stretch_.to))), 0.5));
  }

  Value nearest() const {
    const std::string& rounding = method_.rounding;
    if (rounding == "floor") return b_.map(Opcode::Floor, {positions_});
    if (rounding == "ceil") return b_.map(Opcode::Ceil, {positions_});
    if (rounding == "round_prefer_ceil") return b_.map(Opcode::Floor, {b_.add(positions_, 0.5)});
    return b_.map(Opcode::Ceil, {b_.sub(positions_, 0.5)});
  }

  Value isInside(Value position) const {
    const Value fromZero = b_.map(Opcode::LessEqual, 0.0, position);
    const Value toLast = b_.map(Opcode::LessEqual, {position, real(stretch_.from - 1)});
    return b_.map(Opcode::And, {fromZero, toLast});
  }

  Value elementsAt(Value x, Value position) const {
    const Value index = b_.max(b_.cast(position, DType::I64), 0.0);
    return b_.gather(x, b_.min(index, b_.dimension(stretch_.from - 1)), stretch_.axis);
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

  /// Below 1 where antialiasing widens the filter.
  double filterScale() const {
    if (!method_.antialias) return 1;
    if (stretch_.scale) return std::min(*stretch_.scale, 1.0);
    if (!stretch_.from.isConstant() || !stretch_.to.isConstant()) {
      refuse("antialiasing to a given size needs fixed extents");
    }
    return std::min(std::max<double>(stretch_.to.value(), 1) / stretch_.from.value(), 1.0);
  }

  Value interpolate(Value x) const {
    const double scale = filterScale();
    const auto reach = static_cast<int>(std::ceil((method_.mode == "linear" ? 1 : 2) / scale));
    const Value below = b_.map(Opcode::Floor, {positions_});
    std::vector<Value> taps;
    std::vector<Value> weights;
    Value total = b_.scalar(real_, 0);
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const Value tap = b_.add(below, static_cast<double>(offset));
      Value weight = filter(b_.mul(b_.map(Opcode::Abs, {b_.sub(tap, positions_)}), scale));
      if (method_.excludeOutside) weight = b_.mul(weight, b_.cast(isInside(tap), real_));
      taps.push_back(tap);
      weights.push_back(weight);
      total = b_.add(total, weight);
    }

    const bool normalizes = method_.excludeOutside || scale < 1;
    Value sum = nullptr;
    for (size_t i = 0; i < taps.size(); ++i) {
      const Value weight = b_.cast(normalizes ? b_.div(weights[i], total) : weights[i], x->dtype());
      const Value term = b_.mul(elementsAt(x, taps[i]), along(x, weight));
      sum = sum ? b_.add(sum, term) : term;
    }
    return sum;
  }

  Builder& b_;
  const Method& method_;
  Stretch stretch_;
  DType real_;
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
    b.require(less(0, stretch.from), fmt::format("axis {} is empty", stretch.axis));
    x = samplers.emplace_back(b, method, stretch, dtype).sample(x);
  }
  for (const Sampler& sampler : samplers) {
    if (method.crops()) x = sampler.extrapolate(x);
  }
  return repeat(b, b.cast(rounds ? b.map(Opcode::Round, {x}) : x, dtype), repeats);
}

Value importUpsample(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Reals scales = node.hasInput(1) ? node.realsOf(1) : node.reals("scales");
  const Method method{node.choice("mode", {"nearest", "linear"})};
  return resize(b, x, method, byScales(x, allAxes(x->rank()), scales));
}

Value importResize(const OnnxNode& node, Builder& b) {
  if (node.opset() < 11) return importUpsample(node, b);
  const Value x = node.input(0);
  const Method method = readMethod(node);
  const Axes axes =
      node.has("axes") ? toAxes(node.integers("axes"), x->rank()) : allAxes(x->rank());
  const bool hasSizes = node.hasInput(3) && elementCount(node.input(3)->shape()) != 0;
  std::vector<Stretch> stretches = hasSizes
                                       ? bySizes(node, axes, checkedShape(b, node.expressionsOf(3)))
                                       : byScales(x, axes, node.realsOf(2));
  if (method.crops()) {
    const Reals region = node.realsOf(1);
    requireLength("the region", region.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].regionStart = region[i];
      stretches[i].regionEnd = region[axes.size() + i];
    }
  }
  return resize(b, x, method, stretches);
}

}  // namespace

Operators resizeOperators() { return {{"Resize", importResize}, {"Upsample", importUpsample}}; }

}  // namespace salicon::frontend
