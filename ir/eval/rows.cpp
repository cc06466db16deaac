#include "ir/eval/rows.h"

#include <cmath>
#include <limits>

#include "ir/support/narrow_float.h"

namespace salicon::evaluator {
namespace {

enum class Half : uint16_t {};
enum class BrainFloat : uint16_t {};
/// A file may hold any byte for a Bool, which a C++ bool may not.
enum class Truth : uint8_t {};

template <typename Function>
void withElementType(DType dtype, const Function& function) {
  // clang-format off
  switch (dtype) {
    case DType::F16: return function(Half{});
    case DType::BF16: return function(BrainFloat{});
    case DType::F32: return function(float{});
    case DType::F64: return function(double{});
    case DType::Bool: return function(Truth{});
    case DType::I8: return function(int8_t{});
    case DType::I16: return function(int16_t{});
    case DType::I32: return function(int32_t{});
    case DType::I64: return function(int64_t{});
    case DType::U16: return function(uint16_t{});
    case DType::U32: return function(uint32_t{});
    case DType::U64: return function(uint64_t{});
    default: return function(uint8_t{});  // U8, and the coded types.
  }
  // clang-format on
}

float widen(Half element) { return widenF16(static_cast<uint16_t>(element)); }
float widen(BrainFloat element) { return widenBF16(static_cast<uint16_t>(element)); }
bool widen(Truth element) { return element != Truth{0}; }
auto widen(auto element) { return +element; }

template <typename Element, typename Work>
Element narrow(Work value) {
  if constexpr (std::is_same_v<Element, Half>) {
    return Half{narrowToF16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<Element, BrainFloat>) {
    return BrainFloat{narrowToBF16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<Element, Truth>) {
    return Truth{value != 0};
  } else if constexpr (std::is_integral_v<Element> && std::is_floating_point_v<Work>) {
    using Limits = std::numeric_limits<Element>;
    if (value <= static_cast<Work>(Limits::min())) return Limits::min();
    if (value >= static_cast<Work>(Limits::max())) return Limits::max();
    return std::isnan(value) ? 0 : static_cast<Element>(value);
  } else {
    return static_cast<Element>(value);
  }
}

}  // namespace

template <typename Work>
void load(const Row& row, int64_t count, Work* values) {
  withElementType(row.dtype, [=]<typename Element>(Element) {
    const auto* elements = reinterpret_cast<const Element*>(row.data);
    for (int64_t i = 0; i < count; ++i) values[i] = Work(widen(elements[i * row.stride]));
  });
}

template <typename Work>
void loadAt(const Array& array, int64_t base, std::span<const int64_t> offsets, Work* values) {
  withElementType(array.dtype(), [&]<typename Element>(Element) {
    const auto* first = reinterpret_cast<const Element*>(array.storage.data()) + array.offset;
    for (size_t i = 0; i < offsets.size(); ++i) values[i] = Work(widen(first[base + offsets[i]]));
  });
}

template <typename Work>
void store(const Work* values, int64_t count, const Row& row) {
  withElementType(row.dtype, [=]<typename Element>(Element) {
    auto* elements = reinterpret_cast<Element*>(row.data);
    for (int64_t i = 0; i < count; ++i) elements[i * row.stride] = narrow<Element>(values[i]);
  });
}

template void load(const Row&, int64_t, double*);
template void load(const Row&, int64_t, int64_t*);
template void load(const Row&, int64_t, uint64_t*);
template void loadAt(const Array&, int64_t, std::span<const int64_t>, double*);
template void loadAt(const Array&, int64_t, std::span<const int64_t>, uint64_t*);
template void store(const double*, int64_t, const Row&);
template void store(const int64_t*, int64_t, const Row&);
template void store(const uint64_t*, int64_t, const Row&);

}  // namespace salicon::evaluator
