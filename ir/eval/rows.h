#pragma once

#include <cstdint>
#include <type_traits>

#include "ir/eval/array.h"

// Rows are widened to one of three working types, computed on, and narrowed again. So arithmetic
// is written for three types instead of thirteen, and still rounds or wraps as each of them does.
namespace salicon::evaluator {

/// Calls `function.operator()<Work>()` with the working type that holds every value of `dtype`.
template <typename Function>
decltype(auto) withWorkingType(DType dtype, const Function& function) {
  if (isFloat(dtype)) return function.template operator()<double>();
  if (dtype == DType::U64) return function.template operator()<uint64_t>();
  return function.template operator()<int64_t>();
}

template <typename Work>
inline constexpr DType kDTypeOf = std::is_same_v<Work, double>    ? DType::F64
                                  : std::is_same_v<Work, int64_t> ? DType::I64
                                                                  : DType::U64;

template <typename Work>
void load(const Row& row, int64_t count, Work* values);

/// Loads the elements that lie `base + offsets[i]` from the array's first.
template <typename Work>
void loadAt(const Array& array, int64_t base, std::span<const int64_t> offsets, Work* values);

/// Narrows as Opcode::Cast does.
template <typename Work>
void store(const Work* values, int64_t count, const Row& row);

}  // namespace salicon::evaluator
