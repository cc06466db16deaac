#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/verify/verifier.h"
#include "passes/pipeline.h"

namespace salicon {

/// Different numbers between 0.5 and 1.5, with each dimension at its upper bound.
inline Tensor sampleOf(Value value) {
  std::vector<int64_t> extents;
  for (Expr extent : value->shape()) extents.push_back(extent.bounds().max);
  Tensor tensor(value->dtype(), extents);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto angle = static_cast<double>(7 * i + value->id);
    tensor.set(i, Scalar::of(tensor.dtype(), 1 + std::sin(angle) / 2));
  }
  return tensor;
}

/// Imports a graph in ONNX text. Inputs whose names start with `w` become constants.
inline Graph parse(const std::string& text) {
  const std::string model = "<ir_version: 10, opset_import: [\"\" : 18]> g " + text;
  ImportOptions options;
  for (const Graph graph = importText(model); Value input : graph.inputs()) {
    const std::string& name = input->as<Input>()->name;
    if (name.starts_with('w')) options.constants[name] = sampleOf(input);
  }
  return importText(model, options);
}

inline Plan planOfGraph(Graph graph, const PipelineOptions& options = {}) {
  Module module;
  module.entries.push_back({"main", std::move(graph)});
  return buildPlan(std::move(module), options);
}

/// A back end with one template besides its fallback, which takes the anchors that `needsFor` has
/// needs for.
inline TargetHooks hooksWith(const std::function<std::optional<Needs>(Value anchor)>& needsFor) {
  return {.candidates = [needsFor](const KernelRequest& request) {
    KernelCandidates candidates = TargetHooks().candidates(request);
    if (const auto needs = request.group.anchor ? needsFor(request.group.anchor) : std::nullopt) {
      candidates.push_back({.kernelTemplate = "special", .needs = *needs});
    }
    return candidates;
  }};
}

inline void expectSameResults(const Graph& before, const Graph& after, double tolerance = 1e-5) {
  verify(after);
  std::vector<Tensor> inputs;
  for (Value input : before.inputs()) inputs.push_back(sampleOf(input));
  const std::vector<Tensor> expected = evaluate(before, inputs);
  const std::vector<Tensor> actual = evaluate(after, inputs);
  for (size_t output = 0; output < expected.size(); ++output) {
    ASSERT_EQ(actual[output].extents(), expected[output].extents());
    for (int64_t i = 0; i < expected[output].size(); ++i) {
      const double wanted = expected[output].at(i).toDouble();
      ASSERT_NEAR(actual[output].at(i).toDouble(), wanted, tolerance * (1 + std::abs(wanted)));
    }
  }
}

}  // namespace salicon
