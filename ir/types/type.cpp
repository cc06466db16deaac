#include "ir/types/type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/support/error.h"
#include "ir/support/narrow_float.h"

namespace salicon {
namespace {

enum class Family : uint8_t { Float, Signed, Unsigned, CodedFloat, CodedSigned, CodedUnsigned };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int bits;
  Family family;
};

constexpr std::array kDTypes = std::to_array<DTypeInfo>({
    {DType::F32, "f32", 32, Family::Float},
    {DType::F16, "f16", 16, Family::Float},
    {DType::BF16, "bf16", 16, Family::Float},
    {DType::F64, "f64", 64, Family::Float},
    {DType::I8, "i8", 8, Family::Signed},
    {DType::I16, "i16", 16, Family::Signed},
    {DType::I32, "i32", 32, Family::Signed},
    {DType::I64, "i64", 64, Family::Signed},
    {DType::U8, "u8", 8, Family::Unsigned},
    {DType::U16, "u16", 16, Family::Unsigned},
    {DType::U32, "u32", 32, Family::Unsigned},
    {DType::U64, "u64", 64, Family::Unsigned},
    {DType::Bool, "bool", 8, Family::Unsigned},
    {DType::F8E4M3FN, "f8e4m3fn", 8, Family::CodedFloat},
    {DType::F8E4M3FNUZ, "f8e4m3fnuz", 8, Family::CodedFloat},
    {DType::F8E5M2, "f8e5m2", 8, Family::CodedFloat},
    {DType::F8E5M2FNUZ, "f8e5m2fnuz", 8, Family::CodedFloat},
    {DType::U4, "u4", 4, Family::CodedUnsigned},
    {DType::I4, "i4", 4, Family::CodedSigned},
    {DType::F4E2M1, "f4e2m1", 4, Family::CodedFloat},
    {DType::F8E8M0, "f8e8m0", 8, Family::CodedFloat},
    {DType::U2, "u2", 2, Family::CodedUnsigned},
    {DType::I2, "i2", 2, Family::CodedSigned},
    {DType::F6E2M3, "f6e2m3", 6, Family::CodedFloat},
    {DType::F6E3M2, "f6e3m2", 6, Family::CodedFloat},
});

const DTypeInfo& infoOf(DType dtype) {
  return *std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype);
}

double roundTo(DType dtype, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == DType::F16) return widenF16(narrowToF16(single));
  if (dtype == DType::BF16) return widenBF16(narrowToBF16(single));
  return dtype == DType::F32 ? single : value;
}

int64_t saturateTo(DType dtype, double value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const int digits = bitsOf(dtype) - (isSigned(dtype) ? 1 : 0);
  const uint64_t most = ~uint64_t{0} >> (64 - digits);
  const double limit = std::ldexp(1.0, digits);
  if (value >= limit) return static_cast<int64_t>(most);
  if (!isSigned(dtype)) return value < 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? static_cast<int64_t>(~most) : static_cast<int64_t>(value);
}

}  // namespace

std::optional<DType> dtypeFromCode(int code) {
  for (const DTypeInfo& info : kDTypes) {
    if (static_cast<int>(info.dtype) == code) return info.dtype;
  }
  return std::nullopt;
}

std::string_view toString(DType dtype) { return infoOf(dtype).name; }
int bytesOf(DType dtype) { return (bitsOf(dtype) + 7) / 8; }
int bitsOf(DType dtype) { return infoOf(dtype).bits; }

bool isCoded(DType dtype) { return infoOf(dtype).family >= Family::CodedFloat; }
bool isCodedInteger(DType dtype) { return infoOf(dtype).family > Family::CodedFloat; }

Interval rangeOfCodedInteger(DType dtype) {
  const int64_t count = int64_t{1} << bitsOf(dtype);
  const int64_t least = infoOf(dtype).family == Family::CodedSigned ? -count / 2 : 0;
  return {least, least + count - 1};
}

bool isFloat(DType dtype) { return infoOf(dtype).family == Family::Float; }
bool isSigned(DType dtype) { return infoOf(dtype).family == Family::Signed; }
bool isNarrowFloat(DType dtype) { return isFloat(dtype) && bytesOf(dtype) < 4; }
bool holdsEveryValueOf(DType wide, DType narrow) {
  if (narrow == DType::Bool) return true;
  if (bytesOf(wide) <= bytesOf(narrow)) return false;
  return isFloat(wide) || (!isFloat(narrow) && (isSigned(wide) || !isSigned(narrow)));
}

DType computeType(DType dtype) { return isNarrowFloat(dtype) ? DType::F32 : dtype; }

Scalar Scalar::of(DType dtype, double value) {
  if (isFloat(dtype)) return {.dtype = dtype, .real = roundTo(dtype, value)};
  return {.dtype = dtype, .integer = saturateTo(dtype, value)};
}

Scalar Scalar::ofInteger(DType dtype, int64_t value) {
  if (isFloat(dtype) || dtype == DType::Bool) return of(dtype, static_cast<double>(value));
  const int unused = 64 - bitsOf(dtype);
  const uint64_t top = static_cast<uint64_t>(value) << unused;
  return {.dtype = dtype,
          .integer = isSigned(dtype) ? static_cast<int64_t>(top) >> unused
                                     : static_cast<int64_t>(top >> unused)};
}

bool Scalar::isZero() const { return integer == 0 && std::bit_cast<uint64_t>(real) == 0; }

double Scalar::toDouble() const {
  if (isFloat(dtype)) return real;
  return isSigned(dtype) ? static_cast<double>(integer)
                         : static_cast<double>(static_cast<uint64_t>(integer));
}

bool Scalar::operator==(const Scalar& other) const {
  return dtype == other.dtype && integer == other.integer &&
         std::bit_cast<uint64_t>(real) == std::bit_cast<uint64_t>(other.real);
}

std::string toString(const Scalar& scalar) {
  if (scalar.dtype == DType::F64) return fmt::format("{}", scalar.real);
  if (isFloat(scalar.dtype)) return fmt::format("{}", static_cast<float>(scalar.real));
  return isSigned(scalar.dtype) ? std::to_string(scalar.integer)
                                : std::to_string(static_cast<uint64_t>(scalar.integer));
}

Expr elementCount(std::span<const Expr> shape) {
  return std::accumulate(shape.begin(), shape.end(), Expr(1), std::multiplies{});
}

bool isStatic(std::span<const Expr> shape) { return std::ranges::all_of(shape, &Expr::isConstant); }

Shape toShape(std::span<const int64_t> extents) { return {extents.begin(), extents.end()}; }

std::vector<int64_t> toExtents(std::span<const Expr> shape) {
  std::vector<int64_t> extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Expr::value);
  return extents;
}

std::string toString(const Shape& shape) {
  std::string text;
  for (Expr extent : shape) {
    if (!text.empty()) text += 'x';
    text += extent.isConstant() ? toString(extent) : "{" + toString(extent) + "}";
  }
  return shape.empty() ? "scalar" : text;
}

Axes allAxes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes movingAxis(int rank, int from, int to) {
  Axes order = allAxes(rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

bool contains(const Axes& axes, int axis) { return std::ranges::count(axes, axis) != 0; }

std::vector<Expr> pick(const std::vector<Expr>& items, const Axes& axes) {
  std::vector<Expr> picked;
  picked.reserve(axes.size());
  for (int axis : axes) picked.push_back(items.at(axis));
  return picked;
}

Axes inversePermutation(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int>(i);
  return inverse;
}

Expr flatten(std::span<const Expr> coordinates, std::span<const Expr> shape) {
  Expr index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) index = index * shape[axis] + coordinates[axis];
  }
  return index;
}

Coordinates unflatten(Expr index, std::span<const Expr> shape) {
  Coordinates coordinates(shape.size());
  if (elementCount(shape) == 0) return coordinates;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (elementCount(shape.first(axis)) == 1) {
      coordinates[axis] = index;
      break;
    }
    coordinates[axis] = mod(index, shape[axis]);
    index = floorDiv(index, shape[axis]);
  }
  return coordinates;
}

int64_t maxBytes(const TensorType& type) {
  constexpr int64_t kMostBytes = int64_t{1} << 48;
  int64_t bytes = bytesOf(type.dtype);
  for (Expr extent : type.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent.bounds().max, 0), &bytes) ||
        bytes > kMostBytes) {
      refuse(ErrorCode::SizeLimit, "a tensor of {} is larger than any memory", toString(type));
    }
  }
  return bytes;
}

std::string toString(const TensorType& type) {
  return fmt::format("{} {}", toString(type.shape), toString(type.dtype));
}

}  // namespace salicon
