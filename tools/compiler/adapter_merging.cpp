#include <algorithm>
#include <array>

#include "frontend/initializers.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/builder.h"
#include "ir/support/error.h"
#include "tools/compiler/adapters.h"
#include "tools/tensor_files/checkpoint.h"

namespace salicon {
namespace {

/// Shares of the samples' squares. Rounding to bf16 leaves a tenth of the first, and rounding to
/// four bits a tenth of the second. Another matrix has 2.
constexpr double kMostOfRounding = 1e-4;
constexpr double kMostOfQuantizing = 0.1;

/// A run of columns of an initializer, which may hold several layers side by side.
struct LayerPlace {
  const Initializer* weights = nullptr;
  bool isTransposed = false;
  int64_t firstColumn = 0;
  double difference = 0;
};

/// It gives up at `most`.
double differenceAt(const LayerPlace& place, const LoraAdapter& adapter, double most) {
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

LayerPlace locateLayer(const LoraAdapter& adapter, int64_t rows, int64_t columns,
                       const Initializers& file) {
  double most = 0;
  for (const auto& [row, column, value] : adapter.samples) {
    if (row < 0 || row >= rows || column < 0 || column >= columns)
      refuse(ErrorCode::InvalidFile, "the record of '{}' is damaged", adapter.down.variable);
    most += (adapter.isQuantized ? kMostOfQuantizing : kMostOfRounding) * value * value;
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

Value matrixOf(Builder& b, const LoraAdapter::Factor& factor,
               const std::map<std::string, Tensor>& tensors) {
  const auto found = tensors.find(factor.variable);
  if (found == tensors.end() || found->second.extents().size() != 2)
    refuse(ErrorCode::InvalidFile, "the checkpoint lacks the matrix '{}'", factor.variable);
  const Value matrix = b.cast(b.constant(found->second), DType::F64);
  return factor.isTransposed ? b.permute(matrix, {1, 0}) : matrix;
}

void requireUnadapted(const LoraAdapter& adapter, const LayerPlace& place, const Tensor& change,
                      int64_t rank, const Initializers& file) {
  LoraAdapter merged = adapter;
  for (auto& [row, column, value] : merged.samples)
    value += static_cast<float>(change.at(row * change.extents()[1] + column).real);
  const auto hasFactor = [&](int64_t extent) {
    return std::ranges::any_of(file.all, [&](const Initializer& each) {
      return &each != place.weights &&
             std::ranges::is_permutation(each.tensor.extents(), std::array{extent, rank});
    });
  };
  if (2 * differenceAt(place, merged, place.difference) < place.difference ||
      std::ranges::all_of(change.extents(), hasFactor)) {
    throw Error(ErrorCode::WeightsMismatch,
                "the model seems to have the adapter '{}' already, merged or under another name",
                adapter.down.variable)
        .withAdvice("an export of the model before it was adapted");
  }
}

/// A checkpoint may hold the weights of several models, so others may be left out of a plain
/// export.
void requireNothingLost(const std::map<std::string, Tensor>& tensors,
                        const std::set<std::string>& placed, bool hasMerged) {
  for (const auto& [name, tensor] : tensors) {
    if (placed.contains(name) || isStateOfStep(name, tensors)) continue;
    if (name.find("lora") != std::string::npos) {
      throw Error(
          ErrorCode::WeightsMismatch,
          "the model lacks '{}', and the checkpoint does not record it as an adapter of one "
          "matmul",
          name)
          .withAdvice("the model that was trained, which keeps its adapters apart");
    }
    if (!hasMerged) continue;
    throw Error(ErrorCode::WeightsMismatch,
                "'{}' was trained beside the adapters, and the model has no such weight", name)
        .withAdvice("an export that keeps the weights' names");
  }
}

}  // namespace

int mergeAdapters(const std::vector<LoraAdapter>& adapters, const std::filesystem::path& model,
                  std::map<std::string, Tensor>& tensors) {
  const Initializers file = surveyInitializers(model, Mode::Model);
  std::set<std::string> placed;
  for (const Initializer& each : file.all) placed.insert(each.name);
  int merged = 0;
  for (const LoraAdapter& adapter : adapters) {
    if (placed.contains(adapter.down.variable) || placed.contains(adapter.up.variable)) continue;
    Graph scratch;
    Builder b(scratch);
    const Value down = matrixOf(b, adapter.down, tensors);
    const Tensor product =
        fold(b.mul(b.matmul(down, matrixOf(b, adapter.up, tensors)), adapter.scale));
    const int64_t columns = product.extents()[1];
    const LayerPlace place = locateLayer(adapter, product.extents()[0], columns, file);
    requireUnadapted(adapter, place, product, down->shape()[1].value(), file);
    const auto [weights, isTransposed, first, difference] = place;
    const int64_t all = weights->tensor.extents()[isTransposed ? 0 : 1];
    const Value change = b.padAxis(b.constant(product), 1, first, all - first - columns);
    Tensor& sum = tensors.try_emplace(weights->name, weights->tensor).first->second;
    const Value before = b.cast(b.constant(sum), DType::F64);
    sum = fold(b.cast(b.add(before, isTransposed ? b.permute(change, {1, 0}) : change),
                      computeType(sum.dtype())));
    placed.insert({adapter.down.variable, adapter.up.variable});
    ++merged;
  }
  requireNothingLost(tensors, placed, merged > 0);
  return merged;
}

}  // namespace salicon
