#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/expr/expr.h"

namespace salicon {

/// Element types. The numbers are ONNX's, and the C interface uses them too.
enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
  F6E2M3 = 27,
  F6E3M2 = 28,
};

std::optional<DType> dtypeFromCode(int code);
std::string_view toString(DType dtype);
/// What an element takes within a graph, which is a whole byte at least.
int bytesOf(DType dtype);
int bitsOf(DType dtype);

/// The types after BF16 are *coded*: an element is a byte that stands for a number. A graph only
/// moves it, selects it, or reinterprets it as U8, and ir/graph/coded_types.h builds the rest from
/// that. To all else, Scalar included, a coded type is neither float nor signed, and its value is
/// its code.
bool isCoded(DType dtype);
bool isCodedInteger(DType dtype);
Interval rangeOfCodedInteger(DType dtype);
inline bool isSubByte(DType dtype) { return bitsOf(dtype) < 8; }

bool isFloat(DType dtype);
/// True for the signed integers only.
bool isSigned(DType dtype);
/// F16 and BF16, which are stored in 16 bits but computed in F32.
bool isNarrowFloat(DType dtype);
/// Whether `wide` is the larger type, and a cast to it from `narrow` loses nothing.
bool holdsEveryValueOf(DType wide, DType narrow);
/// The type that arithmetic on `dtype` is done in.
DType computeType(DType dtype);

/// One element of any type: `real` holds a floating-point value and `integer` every other.
struct Scalar {
  DType dtype = DType::F32;
  double real = 0;
  int64_t integer = 0;

  /// Saturates for integers, so minus infinity gives any type's lowest value.
  static Scalar of(DType dtype, double value);
  static Scalar ofInteger(DType dtype, int64_t value);

  /// Whether all its bits are zero.
  bool isZero() const;
  double toDouble() const;
  /// NaN equals NaN, and 0.0 is not -0.0.
  bool operator==(const Scalar& other) const;
};

std::string toString(const Scalar& scalar);

using Shape = std::vector<Expr>;
/// A position in a tensor, one expression an axis.
using Coordinates = std::vector<Expr>;
using Axes = std::vector<int>;

Expr elementCount(std::span<const Expr> shape);
bool isStatic(std::span<const Expr> shape);
Shape toShape(std::span<const int64_t> extents);
/// The extents of a static shape.
std::vector<int64_t> toExtents(std::span<const Expr> shape);
/// "1x3x224x224", or "scalar".
std::string toString(const Shape& shape);

/// 0, 1, ..., rank - 1.
Axes allAxes(int rank);
/// The permutation that takes axis `from` to position `to`, and keeps the order of the others.
Axes movingAxis(int rank, int from, int to);
bool contains(const Axes& axes, int axis);
/// `items[axes[0]], items[axes[1]], ...`
std::vector<Expr> pick(const std::vector<Expr>& items, const Axes& axes);
Axes inversePermutation(const Axes& order);

/// The row-major index of a position, and back. `unflatten` does not wrap the outermost axis.
Expr flatten(std::span<const Expr> coordinates, std::span<const Expr> shape);
Coordinates unflatten(Expr index, std::span<const Expr> shape);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// The size when every dimension is at its upper bound.
int64_t maxBytes(const TensorType& type);
/// "1x3x224x224 f32"
std::string toString(const TensorType& type);

}  // namespace salicon
