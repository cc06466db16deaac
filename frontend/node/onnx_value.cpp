#include "frontend/node/onnx_value.h"

#include "frontend/node/malformed.h"
#include "frontend/node/ragged.h"
#include "ir/graph/axes.h"
#include "ir/support/error.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

void requireWhole(const Sequence& sequence) {
  if (sequence.followsEarlierIterations) {
    refuse(
        "a loop that is not unrolled can read a sequence that it appends to only if that starts "
        "with items, and they all have one shape");
  }
}

}  // namespace

void SharedList::append(Value value) {
  if (!storage_ || storage_->size() != size_) {
    storage_ = std::make_shared<std::vector<Value>>(begin(), end());
  }
  storage_->push_back(value);
  ++size_;
}

Expr Sequence::length() const {
  requireWhole(*this);
  return stacked ? stacked->shape()[0] : std::ssize(items);
}

std::vector<Value> Sequence::listed(Builder& b) const {
  if (!length().isConstant()) {
    refuse("the length of the sequence must be fixed, but is {}", toString(length()));
  }
  requireFewEnough(length().value(), "items in the sequence");
  std::vector<Value> list(items.begin(), items.end());
  for (int64_t i = 0; stacked && i < length().value(); ++i) list.push_back(itemAt(b, *this, i));
  return list;
}

Value Sequence::stack(Builder& b) const {
  requireWhole(*this);
  if (stacked) {
    Sequence even = *this;
    for (const auto& entry : sizes) even = withoutPadding(b, even, entry.first);
    return even.stacked;
  }
  if (items.empty()) refuse("the sequence is empty");
  std::vector<Value> rows;
  for (Value item : items) {
    if (item->type != items[0]->type) {
      refuse("the sequence must hold one shape here, but has {} and {}", toString(items[0]->type),
             toString(item->type));
    }
    rows.push_back(withAxis(b, item, 0));
  }
  return b.concat(rows, 0);
}

Value tensorOf(const OnnxValue& value, const std::string& what) {
  if (isAbsent(value)) throw Malformed("{} is missing", what);
  if (const auto* tensor = std::get_if<Value>(&value)) return *tensor;
  refuse("{} is {}, but must be a tensor", what,
         std::holds_alternative<Sequence>(value) ? "a sequence" : "an empty optional");
}

}  // namespace salicon::frontend
