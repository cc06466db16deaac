#include "backend/cuda/hopper/im2col.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace salicon::cuda {
namespace {

/// What an operand's views read once they have padded it, taken windows and skipped pixels.
struct Image {
  Value value = nullptr;
  Coordinates at;
};

Image imageUnder(Value operand, Coordinates at) {
  Image image;
  for (Value view = operand; view->as<View>() || widens(view); view = view->operands[0]) {
    if (!view->as<View>()) continue;
    const auto* pad = view->asView<Pad>();
    if (pad && !pad->fill.isZero()) return {};
    at = sourcePosition(view->as<View>()->step, view->operands[0]->shape(), at).coordinates;
    if (pad || view->asView<Window>() || view->asView<Slice>()) image = {view->operands[0], at};
    if (pad) break;
  }
  return image;
}

/// An axis of the image whose coordinate is `first + stride * position + offset`.
struct PixelAxis {
  int axis = 0;
  /// The label of the result's position, or -1 if the result has one position along it.
  int label = -1;
  int64_t first = 0;
  int64_t stride = 1;
  /// A multiple of a tap's index.
  Expr offset;
};

std::optional<PixelAxis> pixelAxis(int axis, Expr coordinate, const Contraction& parts,
                                   const Coordinates& symbols) {
  const std::optional<Affine> affine = Affine::of(coordinate, symbols);
  if (!affine || !affine->base.isConstant()) return std::nullopt;
  PixelAxis result{.axis = axis, .first = affine->base.value()};
  for (int label = 0; label < std::ssize(symbols); ++label) {
    const std::optional<int64_t> step = affine->coefficients[label].constant();
    if (step == 0) continue;
    if (!step || *step < 0) return std::nullopt;
    if (contains(parts.m, label) && result.label < 0) {
      result.label = label;
      result.stride = *step;
    } else if (contains(parts.k, label) && label != parts.k.back()) {
      result.offset = result.offset + *step * symbols[label];
    } else {
      return std::nullopt;
    }
  }
  return result;
}

/// The corner with which the hardware walks `positions` along an axis of `extent` pixels.
std::optional<int> upperCorner(const PixelAxis& axis, Expr extent, Expr positions, int limit) {
  for (int tried = 0; tried < 2 * limit; ++tried) {
    const int corner = tried % 2 == 0 ? tried / 2 : -(tried + 1) / 2;
    // A map cannot describe an empty image, to which padding might still give results.
    if (extent.bounds().min < 1 && corner > axis.first) continue;
    if (floorDiv(extent + corner - axis.first - 1, axis.stride) + 1 == positions) return corner;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Im2colReader> Im2colReader::find(Lowering& lowering, const Matmul& matmul,
                                               const Tile& tile, const BoxFormat& format) {
  // The bound on corners and on half of a tap's offset, by the number of spatial axes.
  constexpr std::array kLimits{0, 128, 128, 16};
  constexpr int64_t kLongestStride = 8;
  const Contraction& parts = matmul.parts();
  Im2colReader reader(lowering.b, parts);
  const Coordinates& symbols = reader.symbols_ = symbolsFor("label", parts.extents);
  const Image image = imageUnder(matmul.lhs(), pick(symbols, matmul.lhsLabels()));
  if (!image.value) return std::nullopt;
  const Shape& shape = image.value->shape();
  const Coordinates anyPixel = symbolsFor("pixel", shape);
  auto strided = StridedOperand::of(lowering, image.value, anyPixel, anyPixel, format);
  if (!strided) return std::nullopt;

  // The channels are the innermost of K. With groups, the matmul's batch picks among them.
  const Expr channel = symbols[parts.k.back()];
  const Expr channels = parts.extents[parts.k.back()];
  const Expr group = flatten(pick(symbols, parts.batch), pick(parts.extents, parts.batch));
  const bool endsWithChannels = parts.k.size() == 1 && parts.batch.empty();
  if (!endsWithChannels && !isMultipleOf(channels, tile.k)) return std::nullopt;

  kernel::TensorMap& map = strided->map;
  std::vector<PixelAxis> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (image.at[axis] == group * channels + channel && map.extents.empty() &&
        strided->strides[axis] == map.elementBytes && shape[axis] == matmul.batches() * channels) {
      map.extents = {shape[axis]};
      reader.arguments_ = {image.at[axis]};
    } else if (const auto found = pixelAxis(axis, image.at[axis], parts, symbols)) {
      if (image.at[axis] != 0) axes.push_back(*found);
    } else {
      return std::nullopt;
    }
  }
  // The hardware steps the innermost axis first, as the matmul's rows step their last label.
  const auto order = [](const PixelAxis& it) { return it.label < 0 ? INT32_MAX : it.label; };
  std::ranges::stable_sort(axes, std::greater{}, order);
  Axes labels;
  for (const PixelAxis& each : axes | std::views::reverse) {
    if (each.label >= 0) labels.push_back(each.label);
  }
  if (map.extents.empty() || axes.empty() || labels != parts.m) return std::nullopt;

  const PixelAxis outermost = axes.back();
  const bool hasBatch = axes.size() > 1 && outermost.label >= 0 &&
                        image.at[outermost.axis] == symbols[outermost.label] &&
                        shape[outermost.axis] == parts.extents[outermost.label];
  if (hasBatch) axes.pop_back();
  if (axes.size() >= kLimits.size()) return std::nullopt;
  const int limit = kLimits[axes.size()];

  kernel::TensorMap::Im2col walk;
  for (const PixelAxis& each : axes) {
    const Expr positions = each.label < 0 ? Expr(1) : parts.extents[each.label];
    const std::optional<int> corner = upperCorner(each, shape[each.axis], positions, limit);
    if (!corner || each.first < -limit || each.first >= limit || each.stride > kLongestStride ||
        each.offset.bounds().max >= 2 * limit) {
      return std::nullopt;
    }
    walk.lowerCorner.push_back(static_cast<int>(each.first));
    walk.upperCorner.push_back(*corner);
    walk.strides.push_back(static_cast<int>(each.stride));
    map.extents.push_back(shape[each.axis]);
    map.strides.push_back(strided->strides[each.axis]);
    reader.arguments_.push_back(image.at[each.axis] - each.offset);
  }
  map.extents.push_back(hasBatch ? shape[outermost.axis] : 1);
  map.strides.push_back(hasBatch ? strided->strides[outermost.axis] : 0);
  reader.arguments_.push_back(hasBatch ? image.at[outermost.axis] : 0);
  for (const PixelAxis& each : axes) reader.arguments_.push_back(each.offset);
  map.box = {static_cast<int>(tile.k), static_cast<int>(tile.m)};
  map.im2col = std::move(walk);

  const std::optional<int> id = addIfEncodable(lowering.b, std::move(map));
  if (!id) return std::nullopt;
  reader.map_ = *id;
  return reader;
}

void Im2colReader::copy(const kernel::Address& to, const kernel::Address& barrier, Expr batch,
                        Expr firstRow, Expr firstK) const {
  Coordinates point(symbols_.size());
  parts_.place(point, parts_.batch, batch);
  // A copy must start within the corners. Nothing is written of a tile that is past the last row.
  parts_.place(point, parts_.m, min(firstRow, parts_.count(parts_.m) - 1));
  parts_.place(point, parts_.k, firstK);
  kernel::Intrinsic call{"copyPixels", {}, {to, barrier}, {}, map_};
  for (Expr argument : arguments_) {
    call.indices.push_back(substitute(argument, [&](Expr symbol) {
      return point.at(std::ranges::find(symbols_, symbol) - symbols_.begin());
    }));
  }
  b_->emit(std::move(call));
}

}  // namespace salicon::cuda
