#pragma once

#include <vector>

#include "ir/graph/builder.h"

namespace salicon {

/// A value taken apart into a source that is no View, and the Views that show it.
struct Viewed {
  explicit Viewed(Value value);

  /// Outermost first.
  std::vector<Value> views;
  Value source;

  /// The same views of another value of the source's shape. They pad with zeros.
  Value of(Builder& b, Value other) const;

  /// The row-major index in the source of the element at `position`, unless that is padding.
  Expr sourceIndex(Coordinates position) const;

  /// Whether its padding, if it has any, is zeros.
  bool padsWithZeros() const;
};

/// A symbol for each axis that has more than one position, and 0 for the others.
Coordinates anyPosition(const Shape& shape);

}  // namespace salicon
