#include "tools/compiler/calibration.h"

#include <algorithm>
#include <cmath>

#include "ir/eval/evaluator.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"
#include "passes/quantization/fp16_range.h"
#include "passes/quantization/quantize.h"
#include "tools/compiler/host_model.h"
#include "tools/compiler/samples.h"

namespace salicon {
namespace {

std::vector<std::string> returnedBy(const Graph& graph) {
  std::vector<std::string> names;
  for (const Output& output : graph.outputs()) {
    if (!output.replaces) names.push_back(output.name);
  }
  return names;
}

struct SquaredError {
  double noise = 0;
  double signal = 0;

  void add(const Tensor& actual, const Tensor& expected) {
    // Data may decide how many results there are, and then they cannot be paired.
    if (actual.extents() != expected.extents()) return;
    for (int64_t i = 0; i < actual.size(); ++i) {
      const double wanted = expected.at(i).real;
      if (!std::isfinite(wanted)) continue;
      const double difference = actual.at(i).real - wanted;
      noise += std::isnan(difference) ? HUGE_VAL : difference * difference;
      signal += wanted * wanted;
    }
  }
  double relative() const { return std::sqrt(signal > 0 ? noise / signal : noise); }
};

}  // namespace

void Calibration::forEachRun(Graph graph, Precision precision, const Visit& visit) const {
  const std::vector<std::vector<Tensor>> runs = runsOver(arrays_, graph);
  const HostModel model(std::move(graph), precision);
  for (size_t run = 0; run < runs.size(); ++run) {
    try {
      visit(run, model.run(runs[run]));
    } catch (Error& error) {
      error.addContext(fmt::format("--calibrate's run {}: ", run + 1));
      throw;
    }
  }
}

void Calibration::observe(const Graph& original, Graph observed,
                          const std::function<void(size_t, const Tensor&)>& visit) {
  const auto own = std::ssize(returnedBy(original));
  references_.clear();
  forEachRun(std::move(observed), Precision::Model,
             [&](size_t, const std::vector<Tensor>& outputs) {
               references_.emplace_back(outputs.begin(), outputs.begin() + own);
               for (size_t i = own; i < outputs.size(); ++i) visit(i - own, outputs[i]);
             });
}

const std::vector<Statistics>& Calibration::statisticsOf(const Graph& graph) {
  Graph observed = withLayerInputs(graph);
  const size_t count = observed.outputs().size() - graph.outputs().size();
  if (statistics_.size() == count && !references_.empty()) return statistics_;
  std::vector<Statistics> seen(count);
  observe(graph, std::move(observed), [&](size_t i, const Tensor& values) { seen[i].add(values); });
  return statistics_ = std::move(seen);
}

const std::vector<double>& Calibration::magnitudesOf(const Graph& graph) {
  Graph observed = withMagnitudes(graph);
  const size_t count = observed.outputs().size() - graph.outputs().size();
  if (magnitudes_.size() == count && !references_.empty()) return magnitudes_;
  std::vector<double> seen(count);
  observe(graph, std::move(observed),
          [&](size_t i, const Tensor& size) { seen[i] = std::max(seen[i], size.at(0).real); });
  return magnitudes_ = std::move(seen);
}

std::optional<Calibration::Difference> Calibration::differenceOf(const Graph& changed,
                                                                 Precision precision) {
  if (difference_) return difference_;
  // A precision that has nothing to look for has not run the model yet.
  if (references_.empty()) observe(changed, copyOf(changed), {});
  const std::vector<std::string> names = returnedBy(changed);
  std::map<size_t, SquaredError> errors;
  forEachRun(copyOf(changed), precision, [&](size_t run, const std::vector<Tensor>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (isFloat(outputs[i].dtype())) errors[i].add(outputs[i], references_[run][i]);
    }
  });
  for (const auto& [index, error] : errors) {
    if (!difference_ || error.relative() > difference_->error)
      difference_ = {names[index], error.relative(), references_.size()};
  }
  return difference_;
}

}  // namespace salicon
