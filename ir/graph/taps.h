#pragma once

#include "ir/graph/builder.h"

// Reading an image at positions that are data. Along each axis a position becomes a few *taps*,
// each an index and a weight, and a result combines the pixels of all the axes' taps.
namespace salicon {

/// Both are [points..., taps] and floating-point. An index is a whole number, which is clamped to
/// the axis when it is used. A tap of weight 0 gives 0, whatever its pixel holds.
struct Taps {
  Value indices;
  Value weights;
};

/// A scalar of the type of `like`.
Value extentAs(Builder& b, Expr extent, Value like);
/// 0, 1, ... in the type of `like`.
Value ramp(Builder& b, Expr count, Value like);
Value withNewLastAxis(Builder& b, Value value);
/// Inclusive.
Value isBetween(Builder& b, Value x, double lowest, Expr highest);
/// An extent for the largest of some whole numbers: at least 1, and at most `most`.
Expr extentForLargest(Builder& b, Value counts, int64_t most);

Taps linearTaps(Builder& b, Value position);
/// Turns [regions, bins, taps] into the taps along one axis for points [regions, rows, columns].
Taps forBinsAlong(Builder& b, const Taps& taps, int axis);

/// Combines the taps of `pixels` [images..., spatial..., C] into [points..., C]. The positions
/// along the leading axes, and the taps, have every axis of the points, at its full extent or at 1.
Value combineTaps(Builder& b, Opcode combiner, Value pixels, const std::vector<Value>& images,
                  const std::vector<Taps>& taps);

/// How many of a RoiAlign's samples reach from just before an axis to just after it.
inline Expr mostSamplesAlong(Expr extent) { return extent + 7; }

}  // namespace salicon
