#include "tools/saliconc/verify/comparison.h"

#include <cmath>
#include <limits>

namespace salicon {

double relativeError(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.extents() != expected.extents()) return kInfinity;
  const double floor = tolerance.absolute / tolerance.relative;
  double difference = 0;
  double reference = 0;
  for (int64_t i = 0, size = actual.size(); i < size; ++i) {
    const Scalar got = actual.at(i);
    const Scalar wanted = expected.at(i);
    // The sign and the payload of a NaN are the processor's to choose.
    if (isFloat(got.dtype) && std::isnan(got.real) && std::isnan(wanted.real)) continue;
    if (isFloat(got.dtype) && std::isfinite(got.real) && std::isfinite(wanted.real)) {
      difference += std::pow(got.real - wanted.real, 2);
      reference += std::pow(std::abs(wanted.real) + floor, 2);
    } else if (got != (isFloat(got.dtype) ? Scalar::of(got.dtype, wanted.real) : wanted)) {
      return kInfinity;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / reference);
}

std::vector<Tensor> evaluatorInputs(const Graph& graph, const Session& session, uint64_t seed) {
  std::vector<Tensor> inputs = session.inputs();
  // The only state is that of the random operators, which comes last.
  inputs.resize(graph.inputs().size(),
                Tensor::of(Scalar::ofInteger(DType::U64, static_cast<int64_t>(seed))));
  return inputs;
}

}  // namespace salicon
