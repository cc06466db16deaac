#pragma once

#include <cstdint>
#include <string_view>

#include "ir/types/type.h"

namespace salicon {

/// Scalar operations, shared by the graph and the kernel IR. Integer arithmetic wraps.
enum class Opcode : uint8_t {
  /// Float to integer truncates and saturates, with NaN giving 0. Anything but 0 is true.
  Cast,
  Bitcast,  ///< The same bytes as another type. Neither type is Bool.
  Neg,
  Abs,
  Not,  ///< Logical on Bool and bitwise on integers, as are And, Or and Xor.
  Floor,
  Ceil,
  Round,  ///< Halves go to the even neighbour.
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Sin,
  Cos,
  Atan,
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate, and dividing one by zero gives 0.
  Rem,  ///< Takes the dividend's sign. An integer's remainder by zero is 0.
  Pow,
  Min,  ///< Min and Max pass on a NaN from either operand.
  Max,
  And,
  Or,
  Xor,
  Equal,
  Less,
  LessEqual,
  Select,  ///< condition, ifTrue, ifFalse
  Fma,     ///< a * b + c. Floats may round once or twice.
};

/// The operand types that an opcode takes. Only Bytes has the coded ones.
enum class Domain : uint8_t { Bytes, Any, Numbers, Floats, Bits };

struct OpcodeInfo {
  Opcode opcode;
  std::string_view name;
  int arity;
  Domain domain;
  bool compares = false;
};

const OpcodeInfo& infoOf(Opcode opcode);
bool contains(Domain domain, DType dtype);

/// The value that Add, Mul, Min or Max leaves others unchanged by.
Scalar identityOf(Opcode combiner, DType dtype);

}  // namespace salicon
