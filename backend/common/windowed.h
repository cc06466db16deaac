#pragma once

#include <optional>

#include "backend/common/matmul.h"

namespace salicon {

/// A matmul's left operand seen as windows of a fixed size that slide over an image.
class Windowed {
 public:
  /// Nothing unless it has such windows, and each label takes even steps along at most one of the
  /// image's axes.
  static std::optional<Windowed> of(const Matmul& matmul);

  /// With its padding.
  Value image() const { return image_; }
  /// The image's axis that a label moves along, or -1, and by how much.
  int axisOf(int label) const { return axes_[label]; }
  int64_t strideOf(int label) const { return strides_[label]; }
  /// Where in the image the left operand's element is, given a coordinate for each label.
  Coordinates inImage(const Coordinates& point) const;

  /// The labels of K that move within a window, and the others.
  const Axes& taps() const { return taps_; }
  const Axes& channels() const { return channels_; }
  /// The tap that moves along the same axis as a label of M, so that neighbours share pixels.
  std::optional<int> tapAlong(int label) const;
  /// How far past its first pixel a window reaches along one of the image's axes.
  int64_t reachAlong(int axis) const { return reaches_[axis]; }

 private:
  Value image_ = nullptr;
  Coordinates origin_;
  Axes axes_;
  std::vector<int64_t> strides_;
  std::vector<int64_t> reaches_;
  Axes taps_;
  Axes channels_;
};

}  // namespace salicon
