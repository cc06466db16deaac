#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace salicon::frontend {

/// A list of tensors that exists only while compiling.
struct Sequence {
  std::vector<Value> items;
  /// In place of `items`: the tensors along a first axis, whose extent may be symbolic.
  Value stacked = nullptr;
  /// For each axis of `stacked` on which they are padded, an I64 vector of their own extents.
  std::map<int, Value> sizes;
  /// The items come after those of a loop's earlier turns, which are out of reach.
  bool followsEarlierTurns = false;

  Expr length() const;
  /// Refuses a length that is not fixed.
  std::vector<Value> listed(Builder& b) const;
  /// Refuses an empty list. Items of different shapes are refused too, or fail the run.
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

}  // namespace salicon::frontend
