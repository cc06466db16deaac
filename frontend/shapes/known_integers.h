#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "frontend/shapes/fraction.h"
#include "ir/graph/builder.h"

namespace salicon::frontend {

/// A tensor's elements in row-major order. A Bool is 0 or 1.
using Elements = std::vector<Expr>;

/// Partial evaluation of shape arithmetic: finds the elements of small integer and Bool tensors as
/// expressions over the dimensions. It reads the graph's primitives, so it sees through every ONNX
/// operator that is built from them.
class KnownIntegers {
 public:
  explicit KnownIntegers(Builder& builder) : b_(builder) {}

  /// Whether a value has few enough elements to be followed.
  static bool isSmall(Value value);

  /// Nothing if the value is large or floating-point, or if it depends on an input's elements.
  std::optional<Elements> elementsOf(Value value);
  /// From now on the value has these elements, and what is computed from it follows them.
  void learn(Value value, const Elements& elements);

  /// A value of this type that is known to hold these elements.
  Value build(const TensorType& type, const Elements& elements);
  /// A value that holds the same elements, and that is a Constant if they are all constants. So
  /// the fixed extents of a partly symbolic shape can be folded, even through floats.
  Value simplify(Value value);

 private:
  /// Null if they are not known.
  const std::vector<Fraction>* fractionsOf(Value value, int depth);
  std::optional<std::vector<Fraction>> derive(Value value, int depth);
  void inheritWeights(Value value, Value source);

  Builder& b_;
  std::unordered_map<Value, std::vector<Fraction>> known_;
  std::unordered_set<Value> unknown_;
  /// The replaceable values that each was derived from. They are pinned once a caller sees it.
  std::unordered_map<Value, std::set<Value>> weightsBehind_;
};

/// The I64 vector of these elements.
Value vectorOf(Builder& builder, const Elements& elements);

}  // namespace salicon::frontend
