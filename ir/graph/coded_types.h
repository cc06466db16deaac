#pragma once

#include <cstdint>

#include "ir/graph/builder.h"

// The meaning of the coded types (see ir/types/type.h), spelled in primitives. Builder::cast calls
// these, so the evaluator knows no format, and a back end only those that its hardware has.
namespace salicon {

/// To a power of two, for F8E8M0. The other floats round to the nearest, with ties to even.
enum class Rounding : uint8_t { Up, Down, NearestTiesUp };

struct Encoding {
  /// Whether a float that is out of range gives the nearest finite value, and not NaN or infinity.
  /// Those of 4 and 6 bits have neither, and always saturate. Integers keep their low bits.
  bool saturate = true;
  Rounding rounding = Rounding::Up;
};

/// Whether a Cast may take the type to or from F32, saturating: the 8-bit floats of GPUs.
inline bool hasCasts(DType dtype) { return dtype == DType::F8E4M3FN || dtype == DType::F8E5M2; }
bool isCodedCast(Value node);
/// What such a Cast computes, in other primitives.
Value spellCast(Builder& b, Value value, DType dtype);

/// The numbers that a coded value stands for, exactly, as F32, I8 or U8. Any other value is
/// returned as it is.
Value decode(Builder& b, Value value);

/// Numbers of any type as codes, rounded once.
Value encode(Builder& b, Value value, DType dtype, const Encoding& how = {});

// Types of fewer than 8 bits are *packed* outside a graph, as ONNX has them: all the elements in
// row-major order in one stream of bits, lowest first, and zeros to fill the last byte.

Expr packedBytes(const TensorType& type);

/// To and from a vector of U8.
Value pack(Builder& b, Value value);
Value unpack(Builder& b, Value bytes, const TensorType& type);
Tensor pack(const Tensor& tensor);
Tensor unpack(const std::byte* bytes, DType dtype, std::vector<int64_t> extents);

}  // namespace salicon
