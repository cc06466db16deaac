#include <algorithm>

#include "frontend/initializers.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/support/error.h"
#include "tools/compiler/adapters.h"
#include "tools/tensor_files/checkpoint.h"

namespace salicon {
namespace {

/// Of the samples' squares. Rounding to four bits leaves a hundredth, and another matrix has 2.
constexpr double kMostSquaredDifference = 0.1;

/// A run of columns of an initializer, which may hold several layers side by side.
struct LayerPlace {
  const Initializer* weights = nullptr;
  bool isTransposed = false;
  int64_t firstColumn = 0;
  double difference = 0;
};

/// It gives up at `most`.
double differenceAt(const LayerPlace& place, const Adapter& adapter, double most) {
  const Tensor& tensor = place.weights->tensor;
  const int64_t pitch = tensor.extents()[1];
  double sum = 0;
  for (const auto& [row, ownColumn, value] : adapter.samples) {
    const int64_t column = place.firstColumn + ownColumn;
    const double gap =
        tensor.at(place.isTransposed ? column * pitch + row : row * pitch + column).real - value;
    sum += gap * gap;
    if (!(sum <= most)) break;
  }
  return sum;
}

LayerPlace locateLayer(const Adapter& adapter, int64_t rows, int64_t columns,
                       const Initializers& file) {
  double most = 0;
  for (const auto& [row, column, value] : adapter.samples) {
    if (row < 0 || row >= rows || column < 0 || column >= columns)
      refuse(ErrorCode::InvalidFile, "the record of '{}' is damaged", adapter.down.variable);
    most += kMostSquaredDifference * value * value;
  }
  std::vector<LayerPlace> places;
  for (const Initializer& each : file.all) {
    const std::vector<int64_t>& extents = each.tensor.extents();
    for (const bool isTransposed : {false, true}) {
      if (extents.size() != 2 || extents[isTransposed ? 1 : 0] != rows) continue;
      for (int64_t first = 0; first + columns <= extents[isTransposed ? 0 : 1]; ++first) {
        LayerPlace place{&each, isTransposed, first};
        place.difference = differenceAt(place, adapter, most);
        if (place.difference <= most) places.push_back(place);
      }
    }
  }
  if (places.empty()) {
    throw Error(ErrorCode::WeightsMismatch, "the model has no weights like those that '{}' adapts",
                adapter.down.variable)
        .withAdvice("an export of the same model that is not quantised, and then --quantize");
  }
  std::ranges::stable_sort(places, {}, &LayerPlace::difference);
  const std::string& name = places[0].weights->name;
  if (file.shared.contains(name) ||
      (places.size() > 1 && places[1].difference <= 2 * places[0].difference)) {
    throw Error(ErrorCode::WeightsMismatch,
                "'{}' adapts one layer, and several of the model's have the weights '{}'",
                adapter.down.variable, name)
        .withAdvice("the model that was trained, which keeps its adapters apart");
  }
  return places[0];
}

Value matrixOf(Builder& b, const Adapter::Factor& factor,
               const std::map<std::string, Tensor>& tensors) {
  const auto found = tensors.find(factor.variable);
  if (found == tensors.end() || found->second.extents().size() != 2)
    refuse(ErrorCode::InvalidFile, "the checkpoint lacks the matrix '{}'", factor.variable);
  const Value matrix = b.cast(b.constant(found->second), DType::F64);
  return factor.isTransposed ? b.permute(matrix, {1, 0}) : matrix;
}

}  // namespace

int mergeAdapters(const std::vector<Adapter>& adapters, const std::filesystem::path& model,
                  std::map<std::string, Tensor>& tensors) {
  if (adapters.empty()) return 0;
  const Initializers file = surveyInitializers(model, Mode::Model);
  std::set<std::string> placed;
  for (const Initializer& each : file.all) placed.insert(each.name);
  int merged = 0;
  for (const Adapter& adapter : adapters) {
    if (placed.contains(adapter.down.variable) || placed.contains(adapter.up.variable)) continue;
    Graph scratch;
    Builder b(scratch);
    Value change =
        b.mul(b.matmul(matrixOf(b, adapter.down, tensors), matrixOf(b, adapter.up, tensors)),
              adapter.scale);
    const int64_t columns = change->shape()[1].value();
    const auto [weights, isTransposed, first, difference] =
        locateLayer(adapter, change->shape()[0].value(), columns, file);
    const int64_t all = weights->tensor.extents()[isTransposed ? 0 : 1];
    change = b.padAxis(change, 1, first, all - first - columns);
    Tensor& sum = tensors.try_emplace(weights->name, weights->tensor).first->second;
    const Value before = b.cast(b.constant(sum), DType::F64);
    sum = fold(b.cast(b.add(before, isTransposed ? b.permute(change, {1, 0}) : change),
                      computeType(sum.dtype())));
    placed.insert({adapter.down.variable, adapter.up.variable});
    ++merged;
  }
  for (const auto& [name, tensor] : tensors) {
    if (merged == 0 || placed.contains(name) || isStateOfStep(name, tensors)) continue;
    throw Error(ErrorCode::WeightsMismatch,
                "'{}' was trained beside the adapters, and the model has no such weight", name)
        .withAdvice("an export that keeps the weights' names");
  }
  return merged;
}

}  // namespace salicon
