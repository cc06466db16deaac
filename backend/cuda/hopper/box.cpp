#include "backend/cuda/hopper/box.h"

#include <algorithm>
#include <ranges>

#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

using kernel::TensorMap;

/// Whether two positions are one element, as under overlapping windows. The driver's documents
/// rule that out.
bool overlaps(const TensorMap& map) {
  std::vector<std::pair<int64_t, int64_t>> axes{{map.elementBytes, upperBound(map.extents[0])}};
  for (size_t i = 1; i < map.extents.size(); ++i) {
    if (map.extents[i] != 1)
      axes.emplace_back(upperBound(map.strides[i - 1]), upperBound(map.extents[i]));
  }
  std::ranges::sort(axes);
  return std::ranges::adjacent_find(axes, [](const auto& inner, const auto& outer) {
           return inner.first * (inner.second - 1) >= outer.first;
         }) != axes.end();
}

}  // namespace

Coordinates symbolsFor(const std::string& name, const Shape& extents) {
  Coordinates symbols;
  for (Expr extent : extents) {
    const std::string own = "%" + name + std::to_string(symbols.size());
    // An open extent keeps its symbol even if it can be 1 at most.
    symbols.push_back(extent == 1
                          ? Expr(0)
                          : Expr::symbol(own, {0, std::max<int64_t>(upperBound(extent) - 1, 1)}));
  }
  return symbols;
}

std::optional<Affine> Affine::of(Expr expr, const Coordinates& symbols) {
  const auto whereOnly = [&](Expr one) {
    return substitute(expr, [&](Expr symbol) {
      return symbol == one ? Expr(1) : std::ranges::count(symbols, symbol) > 0 ? Expr(0) : symbol;
    });
  };
  Affine affine{.base = whereOnly(0)};
  Expr rebuilt = affine.base;
  for (Expr symbol : symbols) {
    affine.coefficients.push_back(whereOnly(symbol) - affine.base);
    rebuilt = rebuilt + affine.coefficients.back() * symbol;
  }
  return rebuilt == expr ? std::optional(affine) : std::nullopt;
}

std::optional<StridedOperand> StridedOperand::of(const Lowering& lowering, Value operand,
                                                 const Coordinates& at, const Coordinates& symbols,
                                                 const BoxFormat& format) {
  const std::optional<kernel::Address> address = lowering.reader.locate(operand, {at});
  if (!address || address->mask != always() ||
      lowering.b.array(address->array).dtype != format.element) {
    return std::nullopt;
  }
  const int bytes = bytesOf(format.element);
  const std::optional<Affine> offset = Affine::of(address->offset * bytes, symbols);
  if (!offset) return std::nullopt;
  return StridedOperand{{.buffer = address->array,
                         .elementBytes = bytes,
                         .roundsToTF32 = format.element == DType::F32,
                         .start = offset->base,
                         .swizzleBytes = format.swizzleBytes},
                        offset->coefficients};
}

std::optional<int> addIfEncodable(kernel::Builder& b, TensorMap map) {
  constexpr size_t kMostAxes = 5;
  constexpr int64_t kLongestStride = int64_t{1} << 40;
  constexpr int64_t kLargestExtent = int64_t{1} << 30;
  constexpr int kLargestBox = 256;
  Expr span = map.extents[0] * map.elementBytes;
  for (size_t i = 0; i < map.strides.size(); ++i) {
    if (map.extents[i + 1] == 1) map.strides[i] = ceilDiv(span, kVectorBytes) * kVectorBytes;
    span = map.strides[i] * map.extents[i + 1];
  }
  const auto isStride = [](Expr stride) {
    return isMultipleOf(stride, kVectorBytes) && stride != 0 && stride.bounds().min >= 0 &&
           stride.bounds().max < kLongestStride;
  };
  if (map.extents.size() > kMostAxes || !isMultipleOf(map.start, kVectorBytes) ||
      !std::ranges::all_of(map.strides, isStride) || std::ranges::max(map.box) > kLargestBox ||
      std::ranges::max(map.extents | std::views::transform(upperBound)) > kLargestExtent ||
      overlaps(map)) {
    return std::nullopt;
  }
  return b.addTensorMap(std::move(map));
}

std::optional<BoxReader> BoxReader::find(Lowering& lowering, Value operand,
                                         const std::vector<Axis>& axes, const Position& position,
                                         const BoxFormat& format) {
  std::vector<Coordinates> parts;
  Coordinates symbols;
  for (const Axis& axis : axes) {
    parts.push_back(symbolsFor("box" + std::to_string(parts.size()) + "_", axis.extents));
    symbols.insert(symbols.end(), parts.back().rbegin(), parts.back().rend());
  }
  auto strided = StridedOperand::of(lowering, operand, position(parts), symbols, format);
  if (!strided) return std::nullopt;

  BoxReader reader;
  TensorMap& map = strided->map;
  auto nextStride = strided->strides.begin();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    // The axis's runs from the innermost on, each as its extent and its stride.
    std::vector<std::pair<Expr, Expr>> runs{{1, map.elementBytes}};
    for (Expr extent : axes[axis].extents | std::views::reverse) {
      const Expr stride = *nextStride++;
      auto& [innerExtent, innerStride] = runs.back();
      if (extent == 1) continue;
      if (innerExtent == 1) {
        runs.back() = {extent, stride};
      } else if (stride == innerExtent * innerStride) {
        innerExtent = innerExtent * extent;
      } else {
        runs.emplace_back(extent, stride);
      }
    }
    if (runs.size() > 1 && !isMultipleOf(runs[0].first, axes[axis].box)) return std::nullopt;
    if (axis == 0 && runs[0].second != map.elementBytes) return std::nullopt;

    Expr inner = 1;
    for (size_t i = 0; i < runs.size(); inner = inner * runs[i++].first) {
      const auto [extent, stride] = runs[i];
      const int box = i == 0 ? static_cast<int>(axes[axis].box) : 1;
      const bool isFirst = map.extents.empty();
      if (!isFirst && box == 1 && (extent == 1 || stride == 0)) continue;
      if (!isFirst) map.strides.push_back(stride);
      map.extents.push_back(extent);
      map.box.push_back(box);
      reader.runs_.push_back({axis, inner, extent, i + 1 == runs.size()});
    }
  }
  const std::optional<int> id = addIfEncodable(lowering.b, std::move(map));
  if (!id) return std::nullopt;
  reader.b_ = &lowering.b;
  reader.map_ = *id;
  return reader;
}

void BoxReader::copy(const kernel::Address& to, const kernel::Address& barrier,
                     const Coordinates& indices, int blocks) const {
  kernel::Intrinsic call{"copyBox", {blocks}, {to, barrier}, {}, map_};
  for (const Run& run : runs_) {
    const Expr index = floorDiv(indices[run.axis], run.inner);
    call.indices.push_back(run.isOutermost ? index : mod(index, run.extent));
  }
  b_->emit(std::move(call));
}

}  // namespace salicon::cuda
