#include "tools/compiler/samples.h"

#include <fmt/ranges.h>

#include <ranges>

#include "ir/eval/evaluator.h"
#include "ir/graph/axes.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

std::vector<Tensor> samplesOf(const Tensor& array, Value input) {
  const std::string& name = input->as<Input>()->name;
  const auto rank = std::ssize(array.extents());
  const bool isStacked = rank == input->rank() + 1;
  if ((!isStacked && (rank != input->rank() || rank == 0)) ||
      isFloat(array.dtype()) != isFloat(input->dtype())) {
    refuse(ErrorCode::OptionMismatch, "--calibrate has {} for input '{}', which is {}",
           toString(array.type()), name, toString(input->type));
  }
  const int64_t batch = isStacked ? 1 : std::max<int64_t>(input->shape()[0].bounds().min, 1);
  if (array.extents()[0] < batch) {
    refuse(ErrorCode::OptionMismatch,
           "--calibrate has {} samples of input '{}', and a run takes {}", array.extents()[0], name,
           batch);
  }
  Graph scratch;
  Builder b(scratch);
  const Value all = b.constant(array);
  std::vector<Tensor> samples;
  for (int64_t first = 0; first + batch <= array.extents()[0]; first += batch) {
    const Value sample = isStacked ? rowOf(b, all, 0, first) : b.slice(all, 0, first, batch);
    samples.push_back(fold(b.cast(sample, input->dtype())));
  }
  return samples;
}

}  // namespace

std::vector<std::vector<Tensor>> runsOver(const std::map<std::string, Tensor>& arrays,
                                          const Graph& graph) {
  const std::vector<Value> inputs = graph.givenInputs();
  std::vector<std::vector<Tensor>> runs(inputs.empty() ? 1 : 0);
  for (Value input : inputs) {
    const std::string& name = input->as<Input>()->name;
    const auto array =
        arrays.size() == 1 && inputs.size() == 1 ? arrays.begin() : arrays.find(name);
    if (array == arrays.end()) {
      refuse(ErrorCode::OptionMismatch, "--calibrate has no samples of input '{}'\n  it has: {}",
             name, fmt::join(std::views::keys(arrays), ", "));
    }
    const std::vector<Tensor> samples = samplesOf(array->second, input);
    if (input == inputs.front()) runs.resize(samples.size());
    if (samples.size() != runs.size()) {
      refuse(ErrorCode::OptionMismatch, "--calibrate has input '{}' for {} runs, and '{}' for {}",
             inputs.front()->as<Input>()->name, runs.size(), name, samples.size());
    }
    for (size_t run = 0; run < runs.size(); ++run) runs[run].push_back(samples[run]);
  }
  return runs;
}

}  // namespace salicon
