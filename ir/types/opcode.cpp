#include "ir/types/opcode.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/support/error.h"

namespace salicon {
namespace {

constexpr std::array kOpcodes = std::to_array<OpcodeInfo>({
    {Opcode::Cast, "cast", 1, Domain::Any},
    {Opcode::Bitcast, "bitcast", 1, Domain::Bytes},
    {Opcode::Neg, "neg", 1, Domain::Numbers},
    {Opcode::Abs, "abs", 1, Domain::Numbers},
    {Opcode::Not, "not", 1, Domain::Bits},
    {Opcode::Floor, "floor", 1, Domain::Floats},
    {Opcode::Ceil, "ceil", 1, Domain::Floats},
    {Opcode::Round, "round", 1, Domain::Floats},
    {Opcode::Sqrt, "sqrt", 1, Domain::Floats},
    {Opcode::Exp, "exp", 1, Domain::Floats},
    {Opcode::Log, "log", 1, Domain::Floats},
    {Opcode::Tanh, "tanh", 1, Domain::Floats},
    {Opcode::Erf, "erf", 1, Domain::Floats},
    {Opcode::Sin, "sin", 1, Domain::Floats},
    {Opcode::Cos, "cos", 1, Domain::Floats},
    {Opcode::Atan, "atan", 1, Domain::Floats},
    {Opcode::Add, "add", 2, Domain::Numbers},
    {Opcode::Sub, "sub", 2, Domain::Numbers},
    {Opcode::Mul, "mul", 2, Domain::Numbers},
    {Opcode::Div, "div", 2, Domain::Numbers},
    {Opcode::Rem, "rem", 2, Domain::Numbers},
    {Opcode::Pow, "pow", 2, Domain::Floats},
    {Opcode::Min, "min", 2, Domain::Any},
    {Opcode::Max, "max", 2, Domain::Any},
    {Opcode::And, "and", 2, Domain::Bits},
    {Opcode::Or, "or", 2, Domain::Bits},
    {Opcode::Xor, "xor", 2, Domain::Bits},
    {Opcode::Equal, "equal", 2, Domain::Any, true},
    {Opcode::Less, "less", 2, Domain::Any, true},
    {Opcode::LessEqual, "less_equal", 2, Domain::Any, true},
    {Opcode::Select, "select", 3, Domain::Bytes},
    {Opcode::Fma, "fma", 3, Domain::Numbers},
});

static_assert(std::ranges::is_sorted(kOpcodes, {}, &OpcodeInfo::opcode) &&
              kOpcodes.size() == static_cast<size_t>(Opcode::Fma) + 1);

}  // namespace

const OpcodeInfo& infoOf(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

bool contains(Domain domain, DType dtype) {
  if (isCoded(dtype)) return domain == Domain::Bytes;
  switch (domain) {
    case Domain::Numbers:
      return dtype != DType::Bool;
    case Domain::Floats:
      return isFloat(dtype);
    case Domain::Bits:
      return !isFloat(dtype);
    case Domain::Bytes:
    case Domain::Any:
      break;
  }
  return true;
}

Scalar identityOf(Opcode combiner, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (combiner) {
    case Opcode::Add:
      return Scalar::of(dtype, 0);
    case Opcode::Mul:
      return Scalar::of(dtype, 1);
    case Opcode::Min:
      return Scalar::of(dtype, kInfinity);
    case Opcode::Max:
      return Scalar::of(dtype, dtype == DType::Bool ? 0 : -kInfinity);
    default:
      internalError("this opcode cannot combine a reduction");
  }
}

}  // namespace salicon
