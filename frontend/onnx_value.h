#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace salicon::frontend {

/// A list of tensors that exists only while compiling.
struct Sequence {
  std::vector<Value> items;
  /// In place of `items`: tensors of one shape along a first axis, whose extent may be symbolic.
  Value stacked = nullptr;
  /// The items come after those of a loop's earlier turns, which are out of reach.
  bool followsEarlierTurns = false;

  Expr length() const;
  /// Refuses a length that is not fixed.
  std::vector<Value> listed(Builder& b) const;
  /// Refuses an empty list, and items of different shapes.
  Value stack(Builder& b) const;
  bool operator==(const Sequence&) const = default;
};

/// An optional that holds nothing. One that holds something is that thing.
struct EmptyOptional {
  bool operator==(const EmptyOptional&) const = default;
};

/// What an ONNX name stands for. A null Value is an operand that was left out.
using OnnxValue = std::variant<Value, Sequence, EmptyOptional>;
using OnnxValues = std::vector<OnnxValue>;

inline bool isAbsent(const OnnxValue& value) { return value == OnnxValue(); }

/// Refuses anything but a tensor, which it calls `what`.
Value tensorOf(const OnnxValue& value, const std::string& what);

/// Adds an axis of extent 1, and takes one position of an axis and drops the axis.
Value withAxis(Builder& b, Value value, int axis);
Value rowOf(Builder& b, Value value, int axis, Expr position);
Value moveAxis(Builder& b, Value value, int from, int to);

}  // namespace salicon::frontend
