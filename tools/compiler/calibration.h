#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/plan/target.h"
#include "passes/quantization/statistics.h"

namespace salicon {

/// Real inputs, and what a model computes from them. It remembers that, since `tune` and
/// `--memory-limit` compile one model many times. Each function throws Error if a run fails.
class Calibration {
 public:
  /// See `runsOver`.
  explicit Calibration(std::map<std::string, Tensor> arrays) : arrays_(std::move(arrays)) {}

  /// For `quantize`, and for `keepOutOfRangeInFp32`.
  const std::vector<Statistics>& statisticsOf(const Graph& graph);
  const std::vector<double>& magnitudesOf(const Graph& graph);

  struct Difference {
    std::string output;
    /// The L2 norm of the difference over that of the reference, on all the runs together.
    double error = 0;
    size_t runs = 0;
  };
  /// The floating-point output in which a changed graph differs most from the one that was last
  /// measured, if it has such outputs.
  std::optional<Difference> differenceOf(const Graph& changed, Precision precision);

 private:
  using Visit = std::function<void(size_t run, const std::vector<Tensor>& outputs)>;
  void forEachRun(Graph graph, Precision precision, const Visit& visit) const;
  /// Runs a graph that has more outputs than `original`, and visits each of those by its position.
  void observe(const Graph& original, Graph observed,
               const std::function<void(size_t, const Tensor&)>& visit);

  std::map<std::string, Tensor> arrays_;
  std::vector<Statistics> statistics_;
  std::vector<double> magnitudes_;
  /// The original outputs of each run.
  std::vector<std::vector<Tensor>> references_;
  std::optional<Difference> difference_;
};

}  // namespace salicon
