#include "backend/cpu/kernels/stencil_staging.h"

#include <algorithm>

#include "backend/cpu/kernels/cycles.h"

namespace salicon::cpu {
namespace {

Coordinates movedBy(Coordinates position, const Coordinates& step) {
  for (size_t axis = 0; axis < step.size(); ++axis) position[axis] = position[axis] + step[axis];
  return position;
}

}  // namespace

kernel::Vector readImage(Lowering& lowering, Value image, const Coordinates& pixel, int lanes) {
  MaskedIndex index{.at = pixel, .lanes = lanes};
  // Padding has its own test of the ends, unless it is read from memory.
  const bool isStored = std::ranges::count(lowering.group.sources, image) != 0;
  const auto* pad = isStored ? nullptr : image->asView<Pad>();
  for (size_t axis = 0; axis < pixel.size(); ++axis) {
    if (pad && pad->after[axis].bounds().min > 0) continue;
    index.mask = both(index.mask, less(pixel[axis], image->shape()[axis]));
  }
  return cast(lowering.reader.read(image, index), Matmul(lowering.group.anchor).accumulator());
}

StencilStaging::StencilStaging(Lowering& lowering, const Windowed& windows,
                               const StencilTiling& tiling, const CpuTarget& target)
    : lowering_(lowering),
      b_(lowering.b),
      windows_(windows),
      tiling_(tiling),
      box_(windows, tiling),
      staged_(b_.declare("staged", kernel::Space::Register,
                         Matmul(lowering.group.anchor).accumulator(), box_.size())),
      mostProduced_(tiling.mostProducedPixels(target)) {
  if (producerIn(lowering.group)) producer_.emplace(lowering);
}

Coordinates StencilStaging::vectorOf(Coordinates line, Expr vector) const {
  const Expr along = vector * tiling_.lanes + kernel::lane(tiling_.lanes);
  line[box_.laneAxis] = line[box_.laneAxis] + along * box_.laneStride;
  return line;
}

void StencilStaging::stageFor(const Coordinates& corner, Expr row, Expr positions, Expr vectors) {
  constexpr int64_t kUnrolledVectors = 8;
  Shape lines = toShape(box_.extents);
  Coordinates first(lines.size());
  if (box_.runAxis >= 0) {
    lines[box_.runAxis] = (positions - 1) * windows_.strideOf(tiling_.runLabel) +
                          windows_.reachAlong(box_.runAxis) + 1;
  }
  if (box_.rowAxis >= 0) {
    const int64_t stride = windows_.strideOf(tiling_.rowLabel);
    const int64_t span = box_.extents[box_.rowAxis];
    const Expr kept = min(row, 1) * std::max<int64_t>(span - stride, 0);
    first[box_.rowAxis] = row * stride + kept;
    lines[box_.rowAxis] = span - kept;
  }
  const Expr length = producer_ ? std::exchange(lines[box_.runAxis], 1) : 0;
  vectors = vectors + (box_.lineLength - tiling_.block[tiling_.laneLabel]) / tiling_.lanes;
  b_.loopNest("line", lines, 0, [&](const Coordinates& next) {
    const Coordinates line = movedBy(first, next);
    if (producer_) return produce(corner, line, length);
    b_.loopNest("vector", {vectors}, kUnrolledVectors, [&](const Coordinates& vector) {
      const Coordinates pixel = vectorOf(line, vector[0]);
      at(pixel) = readImage(lowering_, windows_.image(), movedBy(corner, pixel), tiling_.lanes);
    });
  });
}

int64_t StencilStaging::shortestLine() const {
  const int axis = box_.runAxis;
  const auto* pad = windows_.image()->asView<Pad>();
  const Expr before = pad ? pad->before[axis] : 0;
  const Expr end = windows_.image()->shape()[axis] - (pad ? pad->after[axis] : 0);
  const Expr results = tiling_.extents[tiling_.runLabel];
  const Expr origin = windows_.inImage(Coordinates(tiling_.none))[axis];
  if (!isStatic(Shape{before, end, results, origin})) return 0;
  const int64_t stride = windows_.strideOf(tiling_.runLabel);
  const int64_t block = tiling_.block[tiling_.runLabel];
  int64_t shortest = box_.extents[axis];
  for (int64_t first = 0; first < results.value(); first += block) {
    const int64_t last = std::min(first + block, results.value()) - 1;
    const Expr reached = min(origin + last * stride + windows_.reachAlong(axis) + 1, end);
    shortest = std::min(shortest, (reached - max(origin + first * stride, before)).value());
  }
  return shortest;
}

void StencilStaging::produce(const Coordinates& corner, const Coordinates& line, Expr length) {
  const int run = box_.runAxis;
  const int64_t vectors = box_.lineLength / tiling_.lanes;
  const auto* pad = windows_.image()->asView<Pad>();
  const Value image = pad ? windows_.image()->operands[0] : windows_.image();
  Coordinates start = movedBy(corner, line);
  Expr isInside = always();
  for (int axis = 0; axis < image->rank(); ++axis) {
    if (pad) start[axis] = start[axis] - pad->before[axis];
    if (axis == run || axis == box_.laneAxis) continue;
    isInside =
        both(isInside, both(lessEqual(0, start[axis]), less(start[axis], image->shape()[axis])));
  }
  const auto pixelAt = [&](Expr position, int64_t vector) {
    Coordinates pixel = vectorOf(line, vector);
    pixel[run] = position;
    return at(pixel);
  };

  // The line is padding, then pixels from `begin` to `end`, and padding again.
  const Expr begin = b_.bind("begin", min(max(-start[run], 0), length), length + 1);
  const Expr end = b_.bind(
      "end", begin + isInside * max(min(length, image->shape()[run] - start[run]) - begin, 0),
      length + 1);
  for (const auto& [from, count] : {std::pair(Expr(0), begin), std::pair(end, length - end)}) {
    b_.loop("padding", count, [&, from = from](Expr i) {
      for (int64_t v = 0; v < vectors; ++v) pixelAt(from + i, v) = pad ? pad->fill.toDouble() : 0;
    });
  }

  const int64_t pixels =
      evenShare(std::min(box_.extents[run], upperBound(image->shape()[run])), mostProduced_);
  const bool isNeverShort = shortestLine() >= pixels;
  b_.loop("pixels", ceilDiv(end - begin, pixels), [&](Expr tile) {
    // The last tile computes some pixels again, which costs less than masking. If it can move back
    // as a whole, its addresses differ by constants.
    Expr first = begin + tile * pixels;
    if (isNeverShort) first = b_.bind("first", min(first, end - pixels), length - pixels + 1);
    std::vector<MaskedIndex> indices;
    Coordinates positions;
    for (int64_t i = 0; i < pixels; ++i) {
      positions.push_back(isNeverShort ? first + i
                                       : b_.bind("pixel", min(first + i, end - 1), length));
      for (int64_t v = 0; v < vectors; ++v) {
        Coordinates pixel = vectorOf(start, v);
        pixel[run] = start[run] + positions.back();
        const Expr isChannel = less(pixel[box_.laneAxis], image->shape()[box_.laneAxis]);
        indices.push_back({std::move(pixel), isChannel, tiling_.lanes});
      }
    }
    producer_->compute(image, indices, [&](size_t i, const kernel::Vector& value) {
      pixelAt(positions[i / vectors], static_cast<int64_t>(i) % vectors) = value;
    });
  });
}

}  // namespace salicon::cpu
