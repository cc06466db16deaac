#include "ir/eval/weight_properties.h"

#include <algorithm>
#include <cmath>

#include "ir/eval/evaluator.h"
#include "ir/graph/parameters.h"
#include "ir/graph/text/provenance.h"
#include "ir/support/error.h"
#include "ir/types/quad_sums.h"

namespace salicon {
namespace {

bool isAllFinite(const Tensor& values) {
  for (int64_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values.at(i).toDouble())) return false;
  }
  return true;
}

bool hasSmallQuadSums(const Tensor& weights, int64_t stride) {
  const std::span codes(reinterpret_cast<const int32_t*>(weights.data()), weights.size());
  QuadSums sums(weights.size(), stride);
  for (int64_t i = 0; i < weights.size(); ++i) sums.add(i, static_cast<float>(codes[i]));
  return sums.largest() <= QuadSums::kMostInI16;
}

void addGuard(const WeightTest& test, const std::vector<Value>& values) {
  const auto replaceable = std::ranges::find_if(values, &Node::isReplaceable);
  if (replaceable == values.end()) return;
  WeightGuards::Guard guard{test};
  std::string key = fmt::format("{} {}", static_cast<int>(test.property), test.stride);
  for (Value value : values) {
    guard.values.push_back(RecipeRecorder().record(value));
    key += provenanceOf(value);
  }
  guardsOf(*replaceable)->guards.try_emplace(std::move(key), std::move(guard));
}

}  // namespace

bool passes(const WeightTest& test, std::span<const Tensor> values) {
  const Tensor& first = values.front();
  switch (test.property) {
    case WeightProperty::Zero:
      return first.isZero();
    case WeightProperty::Finite:
      return isAllFinite(first);
    case WeightProperty::SevenBits:
      return std::ranges::all_of(
          first.view(), [](char code) { return std::abs(static_cast<int8_t>(code)) <= 64; });
    case WeightProperty::SmallQuadSums:
      return hasSmallQuadSums(first, test.stride);
    case WeightProperty::Equal:
      return first.view() == values.back().view();
  }
  internalError("unknown property of weights");
}

bool relyOn(const WeightTest& test, const std::vector<Value>& values) {
  std::vector<Tensor> tensors(values.size());
  std::ranges::transform(values, tensors.begin(), foldUnpinned);
  if (!passes(test, tensors)) return false;
  addGuard(test, values);
  return true;
}

}  // namespace salicon
