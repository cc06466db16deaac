#pragma once

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// The first `count` fields of `bits` bits in each of the rows that the bytes divide into. A byte's
/// low bits come first. Constants stay packed in the library.
Value unpackRows(Builder& b, Value bytes, int64_t rows, int64_t count, int64_t bits);

/// Refuses other widths than 2, 4 and 8.
int64_t checkedBits(int64_t bits);

}  // namespace salicon::frontend
