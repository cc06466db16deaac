#pragma once

#include <optional>
#include <vector>

#include "ir/types/tensor.h"

namespace salicon {

/// The numbers `(code - zero) * scale`, for an activation.
struct ActivationGrid {
  DType codes = DType::U8;
  double scale = 1;
  int zero = 0;
  /// The mean square of its error on what was seen, over that of those values.
  double noise = 0;
};

/// Of each channel of a layer's input, or of what multiplies each column of its weights.
struct Moments {
  std::vector<float> means;
  std::vector<float> variances;
};

/// What a layer's input held, over all the samples.
class Statistics {
 public:
  /// F32 [any, channels].
  void add(const Tensor& values);

  /// Empty if nothing was seen.
  Moments moments() const;

  /// Of U8 or F8E4M3FN. The former may clip a few values for the sake of the rest. Nothing if a
  /// value was not finite, or if all were 0.
  std::optional<ActivationGrid> bestGrid(DType codes) const;

 private:
  /// By a value's sign, its exponent and the first 7 bits of its fraction.
  std::vector<int64_t> counts_ = std::vector<int64_t>(1 << 16);
  std::vector<double> sums_;
  std::vector<double> squares_;
  int64_t rows_ = 0;
};

}  // namespace salicon
