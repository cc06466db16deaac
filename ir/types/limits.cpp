#include "ir/types/limits.h"

#include <algorithm>

#include "ir/support/error.h"

namespace salicon {

Limits& limits() {
  static Limits values;
  return values;
}

void requireCountable(const Shape& shape) {
  // An empty axis counts as one element, since the other axes' strides must still be numbers.
  int64_t elements = 1;
  for (const Expr extent : shape) {
    if (__builtin_mul_overflow(elements, std::max<int64_t>(extent.bounds().max, 1), &elements) ||
        elements > limits().elements) {
      refuse(ErrorCode::SizeLimit, "a tensor of {} is larger than any memory", toString(shape));
    }
  }
}

void requireWithinLimits(const Shape& shape) {
  if (std::ssize(shape) > limits().axes) {
    refuse(ErrorCode::SizeLimit, "a tensor has {} axes, and the limit is {}", shape.size(),
           limits().axes);
  }
  requireCountable(shape);
}

void requireFewEnough(int64_t count, std::string_view what) {
  if (count > limits().nodes)
    refuse(ErrorCode::SizeLimit, "there are more than {} {}, which is the limit", limits().nodes,
           what);
}

// Unpacking, widening and transforming make a weight a few times larger, however large it is.
bool isModestConstant(int64_t bytes, int64_t sourceBytes) {
  constexpr int64_t kMostGrowth = 16;
  return bytes <= std::max(limits().foldedBytes, kMostGrowth * sourceBytes);
}

void requireModestTable(const Shape& shape) {
  if (maxBytes({DType::I64, shape}) <= limits().foldedBytes) return;
  refuse(ErrorCode::SizeLimit, "it needs a table of {}, and the limit on one is {} bytes",
         toString(shape), limits().foldedBytes);
}

void requireModest(int64_t value, std::string_view what) {
  if (value < -INT32_MAX || value > INT32_MAX) {
    refuse(ErrorCode::SizeLimit, "{} is {}, and the limit is {}", what, value, INT32_MAX);
  }
}

void refuseNesting() {
  refuse(ErrorCode::SizeLimit, "subgraphs and functions nest more than {} deep, which is the limit",
         limits().nesting);
}

}  // namespace salicon
