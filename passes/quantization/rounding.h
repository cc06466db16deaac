#pragma once

#include <optional>
#include <string>

#include "ir/graph/builder.h"
#include "passes/quantization/statistics.h"

// Weights as codes, with a scale for each group of a row.
namespace salicon {

struct WeightFormat {
  /// U4 has a zero point for each group, in sixteenths. U8 is centred on 128, and I8 and F8E4M3FN
  /// on 0.
  DType codes = DType::I8;
  /// It divides the rows. 0 stands for a whole row.
  int64_t groupSize = 0;
  /// If positive, I8 codes have 7 bits, and their [quads](quad_sums.h) fit I16. It is the distance
  /// of neighbouring channels in a row.
  int64_t quadStride = 0;
};

/// "int4 in groups of 32"
std::string toString(const WeightFormat& format);

struct RoundedWeights {
  WeightFormat format;
  Tensor codes;
  Tensor scales;
  Tensor zeros;
  /// Over all the rows: the mean squares of a row's result and of its error, and the squares of the
  /// weights.
  double signal = 0;
  double noise = 0;
  double squares = 0;

  /// The F32 matrix that they stand for, which a kernel computes as it reads it.
  Value dequantized(Builder& b) const;
};

/// Searches for the scales, zero points and codes that give the least `noise`, on inputs whose
/// columns are independent. The matrix is F32. Nothing if a weight is not finite.
std::optional<RoundedWeights> roundWeights(const Tensor& matrix, const Moments& columns,
                                           const WeightFormat& format);

}  // namespace salicon
