#pragma once

#include "backend/common/reader.h"

namespace salicon {

/// Runs a group's epilogue and stores its results. Positions are the anchor's, or the results' in a
/// group that has none. A kernel writes each position once, since a result may overwrite a source
/// that the epilogue reads.
class Writer {
 public:
  Writer(kernel::Builder& b, Reader& reader, const Group& group);

  void write(const MaskedIndex& maskedIndex, std::optional<kernel::Vector> anchor);
  /// Runs the epilogue, and returns the function that stores its results. No load may pass a store,
  /// so several positions wait for memory together only if all are computed before any is stored.
  std::function<void()> compute(const MaskedIndex& maskedIndex,
                                std::optional<kernel::Vector> anchor);

  /// Stores elements of any of the group's results as they are, at a position of its own.
  void store(Value result, const MaskedIndex& maskedIndex, const kernel::Vector& elements);

  /// Of those positions.
  const Shape& shape() const;
  /// The axes of those positions in the order that walks the first result's memory forwards.
  Axes traversal() const;
  /// The most elements by which a step along one of them moves in that memory.
  int64_t strideAlong(int axis) const;

 private:
  MaskedIndex toResult(MaskedIndex maskedIndex) const;

  kernel::Builder& b_;
  Reader& reader_;
  const Group& group_;
  /// The views on the way from the anchor to the results.
  std::vector<Value> views_;
};

}  // namespace salicon
