#include "passes/quantization/rounding.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "ir/eval/evaluator.h"
#include "ir/graph/weights.h"
#include "ir/types/quad_sums.h"

namespace salicon {
namespace {

using Floats = std::span<const float>;

/// The searches try so many grids at once, as the lanes of their innermost loops.
constexpr int kTrials = 16;
using Trials = std::array<float, kTrials>;

constexpr float kLargestNibble = 15;
constexpr float kZeroSteps = 16;
constexpr float kLargestZero = 255 / kZeroSteps;
constexpr int kCentreOfU8 = 128;
constexpr float kLargestFloat8 = 448;

/// The weights `(code - zero) * scale`.
struct Grid {
  float scale = 0;
  float zero = 0;
};

/// Rounds a number from -2^22 to 2^22 to the nearest whole one, in a way that vectorises.
float nearest(float x) {
  constexpr float kShift = 3 << 22;
  return (x + kShift) - kShift;
}

float codeOf(float steps, float least, float most) {
  steps = steps > least ? steps : least;
  return nearest(steps < most ? steps : most);
}

float largestMagnitude(Floats values) {
  uint32_t largest = 0;  // As bits, among which NaN is the largest.
  for (const float value : values) largest = std::max(largest, std::bit_cast<uint32_t>(value) << 1);
  return std::bit_cast<float>(largest >> 1);
}

/// Each trial clips the two ends by its own amounts. Its codes then get the scale and the zero
/// point that fit them best, by weighted least squares.
Grid fitNibbles(Floats weights, Floats importance) {
  constexpr std::array kEnds{1.04F, 0.97F, 0.9F, 0.82F};
  const float low = std::min(std::ranges::min(weights), 0.0F);
  const float range = std::max(std::ranges::max(weights), 0.0F) - low;
  if (!std::isnormal(range)) return {};
  Trials starts;
  Trials densities;
  for (int t = 0; t < kTrials; ++t) {
    starts[t] = low / range * kEnds[t / kEnds.size()];
    densities[t] = kLargestNibble / ((1 + low / range) * kEnds[t % kEnds.size()] - starts[t]);
  }
  Trials codes{};
  Trials squares{};
  Trials products{};
  float count = 0;
  float total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const float weight = weights[i] / range;
    count += importance[i];
    total += importance[i] * weight;
    for (int t = 0; t < kTrials; ++t) {
      const float code = codeOf((weight - starts[t]) * densities[t], 0, kLargestNibble);
      codes[t] += importance[i] * code;
      squares[t] += importance[i] * code * code;
      products[t] += importance[i] * code * weight;
    }
  }
  Grid best{range / kLargestNibble, -low / range * kLargestNibble};
  float mostExplained = 0;
  for (int t = 0; t < kTrials; ++t) {
    const float spread = count * squares[t] - codes[t] * codes[t];
    if (spread < count * count / kZeroSteps) continue;
    const float scale = (count * products[t] - codes[t] * total) / spread;
    const float offset = (total - scale * codes[t]) / count;
    const float explained = scale * products[t] + offset * total;
    if (offset <= 0 && -offset <= kLargestZero * scale && explained > mostExplained) {
      best = {scale * range, -offset / scale};
      mostExplained = explained;
    }
  }
  return best;
}

float largestCentredCode(const WeightFormat& format) { return format.quadStride > 0 ? 64 : 127; }

/// Tries scales near the one that just holds the weights. Each has the digits of an F16.
Grid fitCentred(Floats weights, Floats importance, const WeightFormat& format) {
  constexpr uint32_t kDigitsOfF16 = ~uint32_t{0} << 13;
  const float largestCode = largestCentredCode(format);
  float exact = largestMagnitude(weights) / largestCode;
  if (format.quadStride > 0) {
    QuadSums sums(std::ssize(weights), format.quadStride);
    for (int64_t i = 0; i < std::ssize(weights); ++i) sums.add(i, weights[i]);
    exact = std::max(exact, sums.largest() / QuadSums::kMostInI16);
  }
  if (!std::isnormal(exact)) return {};
  Trials scales;
  Trials densities;
  for (int t = 0; t < kTrials; ++t) {
    const float scale = exact * (0.996F + 0.002F * static_cast<float>(t));
    scales[t] = std::bit_cast<float>(std::bit_cast<uint32_t>(scale) & kDigitsOfF16);
    densities[t] = 1 / scales[t];
  }
  Trials errors{};
  for (size_t i = 0; i < weights.size(); ++i) {
    for (int t = 0; t < kTrials; ++t) {
      const float steps = weights[i] * densities[t];
      const float error = steps - codeOf(steps, -largestCode, largestCode);
      errors[t] += importance[i] * error * error;
    }
  }
  for (int t = 0; t < kTrials; ++t) errors[t] *= (scales[t] / exact) * (scales[t] / exact);
  return {scales[std::ranges::min_element(errors) - errors.begin()]};
}

template <typename Element>
std::span<Element> elementsOf(const Tensor& tensor) {
  return {reinterpret_cast<Element*>(const_cast<std::byte*>(tensor.data())),
          static_cast<size_t>(tensor.size())};
}

class Rounder {
 public:
  Rounder(const Tensor& matrix, const Moments& columns, const WeightFormat& format)
      : matrix_(matrix),
        columns_(columns),
        size_(format.groupSize > 0 ? format.groupSize : matrix.extents()[1]),
        result_{format} {}

  RoundedWeights run() && {
    chooseGrids();
    const Tensor scales = convert(result_.scales, DType::F32);
    Tensor steps(DType::F32, matrix_.extents());
    chooseCodes(elementsOf<float>(scales), elementsOf<float>(steps));
    if (format().codes == DType::F8E4M3FN) {
      result_.codes = convert(steps, format().codes);
      steps = convert(result_.codes, DType::F32);
    } else {
      result_.codes = Tensor(format().codes, matrix_.extents());
      std::ranges::transform(elementsOf<float>(steps), elementsOf<uint8_t>(result_.codes).begin(),
                             [](float code) { return static_cast<int>(code); });
    }
    measure(elementsOf<float>(scales), elementsOf<float>(steps));
    return std::move(result_);
  }

 private:
  const WeightFormat& format() const { return result_.format; }
  bool hasNibbles() const { return format().codes == DType::U4; }

  float zeroOf(int64_t group) const {
    if (!hasNibbles()) return format().codes == DType::U8 ? kCentreOfU8 : 0;
    return static_cast<float>(result_.zeros.data()[group]) / kZeroSteps;
  }

  /// Visits each group's number, its first column and its weights.
  void forEachGroup(const auto& visit) const {
    const Floats weights = elementsOf<float>(matrix_);
    for (int64_t first = 0; first < matrix_.size(); first += size_) {
      visit(first / size_, first % matrix_.extents()[1], weights.subspan(first, size_));
    }
  }

  void chooseGrids() {
    const std::vector<int64_t> groups{matrix_.extents()[0], matrix_.extents()[1] / size_};
    result_.scales = Tensor(DType::F32, groups);
    if (hasNibbles()) result_.zeros = Tensor(DType::U8, groups);
    const std::span<float> scales = elementsOf<float>(result_.scales);
    forEachGroup([&](int64_t group, int64_t column, Floats weights) {
      const Floats importance = Floats(columns_.variances).subspan(column, size_);
      const Grid grid = hasNibbles() ? fitNibbles(weights, importance)
                        : format().codes == DType::F8E4M3FN
                            ? Grid{largestMagnitude(weights) / kLargestFloat8}
                            : fitCentred(weights, importance, format());
      scales[group] = grid.scale;
      if (hasNibbles())
        elementsOf<uint8_t>(result_.zeros)[group] =
            static_cast<uint8_t>(nearest(grid.zero * kZeroSteps));
    });
    // An F16 keeps 8 bits or more of a scale in this range.
    const bool fitsF16 = std::ranges::all_of(
        scales, [](float scale) { return scale == 0 || (scale >= 0x1p-17F && scale <= 0x1p15F); });
    if (format().groupSize > 0 && fitsF16) result_.scales = convert(result_.scales, DType::F16);
  }

  /// Where inputs have means, the errors of a row add up to a bias. Each weight takes on its share
  /// of cancelling the bias so far, as in GPTQ with a Hessian of the variances and the means alone.
  void chooseCodes(Floats scales, std::span<float> codes) const {
    const auto& [means, variances] = columns_;
    std::vector<float> shares(means.size());
    float rest = 1;
    for (size_t i = means.size(); i-- > 0;) {
      rest += means[i] * means[i] / variances[i];
      shares[i] = means[i] / variances[i] / rest;
    }
    const bool isWhole = format().codes != DType::F8E4M3FN;
    const float reach = largestCentredCode(format());
    float bias = 0;
    forEachGroup([&](int64_t group, int64_t column, Floats weights) {
      const float density = std::isnormal(scales[group]) ? 1 / scales[group] : 0;
      const float zero = zeroOf(group);
      const float least = hasNibbles() ? 0 : zero - reach;
      const float most = hasNibbles() ? kLargestNibble : zero + reach;
      if (column == 0) bias = 0;
      std::optional<QuadSums> quads;
      if (format().quadStride > 0) quads.emplace(size_, format().quadStride);
      for (int64_t i = 0; i < size_; ++i) {
        const bool isBiased = means[column + i] != 0;
        float code =
            (isBiased ? weights[i] - bias * shares[column + i] : weights[i]) * density + zero;
        if (isWhole) code = codeOf(code, least, most);
        if (quads) {
          code = quads->clamped(i, code);
          quads->add(i, code);
        }
        if (isBiased) bias += ((code - zero) * scales[group] - weights[i]) * means[column + i];
        codes[group * size_ + i] = code;
      }
    });
  }

  void measure(Floats scales, Floats codes) {
    const auto& [means, variances] = columns_;
    double mean = 0;
    double bias = 0;
    forEachGroup([&](int64_t group, int64_t column, Floats weights) {
      const float zero = zeroOf(group);
      for (int64_t i = 0; i < size_; ++i) {
        const double weight = weights[i];
        const double error = (codes[group * size_ + i] - zero) * scales[group] - weight;
        result_.signal += variances[column + i] * weight * weight;
        result_.noise += variances[column + i] * error * error;
        result_.squares += weight * weight;
        mean += means[column + i] * weight;
        bias += means[column + i] * error;
      }
      if (column + size_ < std::ssize(means)) return;
      result_.signal += std::pow(std::exchange(mean, 0), 2);
      result_.noise += std::pow(std::exchange(bias, 0), 2);
    });
  }

  const Tensor& matrix_;
  const Moments& columns_;
  int64_t size_;
  RoundedWeights result_;
};

}  // namespace

std::string toString(const WeightFormat& format) {
  const char* name = format.codes == DType::U4         ? "int4"
                     : format.codes == DType::F8E4M3FN ? "fp8"
                                                       : "int8";
  return format.groupSize > 0 ? fmt::format("{} in groups of {}", name, format.groupSize)
                              : fmt::format("{} by channel", name);
}

Value RoundedWeights::dequantized(Builder& b) const {
  const auto kept = [&](const Tensor& tensor) {
    return tensor.dtype() == DType::F32 ? b.constant(tensor) : b.materialize(b.constant(tensor));
  };
  const auto spread = [&](const Tensor& each) {
    if (format.groupSize == 0) return b.cast(kept(each), DType::F32);
    return b.cast(repeatBlocks(b, kept(each), 1, format.groupSize, codes.extents()[1]), DType::F32);
  };
  Value steps = b.cast(kept(codes), DType::F32);
  if (format.codes == DType::U4) steps = b.sub(steps, b.mul(spread(zeros), 1.0 / kZeroSteps));
  if (format.codes == DType::U8) steps = b.sub(steps, static_cast<double>(kCentreOfU8));
  return b.mul(steps, spread(scales));
}

std::optional<RoundedWeights> roundWeights(const Tensor& matrix, const Moments& columns,
                                           const WeightFormat& format) {
  // Twice the largest must be finite too, for a range.
  if (!std::isfinite(2 * largestMagnitude(elementsOf<float>(matrix)))) return std::nullopt;
  return Rounder(matrix, columns, format).run();
}

}  // namespace salicon
