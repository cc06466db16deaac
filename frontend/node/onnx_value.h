#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// A list whose copies share storage. Each SequenceInsert makes a new sequence and leaves the old
/// one in scope, so a chain of them would otherwise take quadratic time and memory.
class SharedList {
 public:
  SharedList() = default;
  // NOLINTNEXTLINE(*-explicit-constructor)
  SharedList(std::vector<Value> values)
      : size_(values.size()), storage_(std::make_shared<std::vector<Value>>(std::move(values))) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const Value* begin() const { return storage_ ? storage_->data() : nullptr; }
  const Value* end() const { return begin() + size_; }
  Value operator[](size_t index) const { return (*storage_)[index]; }
  bool operator==(const SharedList& other) const { return std::ranges::equal(*this, other); }

  /// Leaves the copies' elements as they are, but invalidates their iterators.
  void append(Value value);

 private:
  /// The list is the first `size_` of the storage. Any others belong to longer copies.
  size_t size_ = 0;
  std::shared_ptr<std::vector<Value>> storage_;
};

/// A list of tensors that exists only while compiling.
struct Sequence {
  SharedList items;
  /// In place of `items`: the tensors along a first axis, whose extent may be symbolic.
  Value stacked = nullptr;
  /// For each axis of `stacked` on which they are padded, an I64 vector of their own extents.
  std::map<int, Value> sizes;
  /// The items come after those of a loop's earlier iterations, which are out of reach.
  bool followsEarlierIterations = false;

  /// A stack never is, even if it has no rows.
  bool isEmptyList() const { return !stacked && items.empty(); }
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
