#pragma once

#include <cstdint>
#include <string_view>

#include "ir/types/type.h"

namespace salicon {

/// What a model may ask of the compiler. Each is far above real use, and keeps a damaged or a
/// hostile file from exhausting the stack, memory or time. docs/troubleshooting.md lists them.
struct Limits {
  /// Of any tensor in the model.
  int axes = 32;
  int64_t elements = int64_t{1} << 52;
  /// Subgraphs and calls of functions, one inside another.
  int nesting = 64;
  /// After functions are inlined and loops unrolled. Also the items of a sequence.
  int64_t nodes = 1'000'000;
  /// Of one value that is computed when compiling, unless its weights are nearly as large.
  int64_t foldedBytes = int64_t{1} << 34;
};

/// Tests and fuzzers lower them.
Limits& limits();

/// Throws Error for a shape with too many elements at its upper bounds.
void requireCountable(const Shape& shape);
/// The same, and for one with too many axes.
void requireWithinLimits(const Shape& shape);

/// Throws Error if there are more of `what` than the limit on nodes. Each would take one at least.
void requireFewEnough(int64_t count, std::string_view what);

/// Whether a constant of `bytes` may be computed from weights of `sourceBytes`.
bool isModestConstant(int64_t bytes, int64_t sourceBytes);

/// Throws Error if a table of 8-byte numbers that an importer fills would pass `foldedBytes`.
void requireModestTable(const Shape& shape);

/// Throws Error unless a stride, a pad or the like fits 32 bits, so that products of two cannot
/// wrap.
void requireModest(int64_t value, std::string_view what);

[[noreturn]] void refuseNesting();

}  // namespace salicon
