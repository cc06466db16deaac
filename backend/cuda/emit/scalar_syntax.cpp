#include "backend/cuda/emit/scalar_syntax.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "ir/support/error.h"

namespace salicon::cuda {
namespace {

std::string castText(DType from, DType to, const std::string& value) {
  if (from == DType::F16) return "__half2float(" + value + ")";
  if (from == DType::BF16) return "__bfloat162float(" + value + ")";
  if (to == DType::F16) return "__float2half_rn(" + value + ")";
  if (to == DType::BF16) return "__float2bfloat16_rn(" + value + ")";
  if (to == DType::Bool) return value + " != 0";
  if (isFloat(from) && !isFloat(to)) {
    return fmt::format("saturate<{}>({}, {}, {})", typeName(to), value,
                       literalText(identityOf(Opcode::Max, to)),
                       literalText(identityOf(Opcode::Min, to)));
  }
  if (to == DType::F32 && from != DType::Bool && bytesOf(from) <= 2)
    return "smallToFloat(" + value + ")";
  return fmt::format("static_cast<{}>({})", typeName(to), value);
}

std::string_view mathFunction(Opcode opcode) {
  switch (opcode) {
    case Opcode::Abs:
      return "fabs";
    case Opcode::Round:
      return "rint";
    case Opcode::Rem:
      return "fmod";
    default:
      return infoOf(opcode).name;
  }
}

}  // namespace

std::string typeName(DType dtype) {
  switch (dtype) {
    case DType::F32:
      return "float";
    case DType::F64:
      return "double";
    case DType::F16:
      return "__half";
    case DType::BF16:
      return "__nv_bfloat16";
    case DType::Bool:
      return "bool";
    default:
      return fmt::format("{}int{}_t", isSigned(dtype) ? "" : "u", 8 * bytesOf(dtype));
  }
}

std::string literalText(const Scalar& value) {
  const std::string type = typeName(value.dtype);
  if (value.dtype == DType::Bool) return value.integer != 0 ? "true" : "false";
  if (!isFloat(value.dtype)) {
    if (value.dtype == DType::I64 && value.integer == std::numeric_limits<int64_t>::min()) {
      return "INT64_MIN";
    }
    return fmt::format("{}({}{})", type, toString(value), isSigned(value.dtype) ? "" : "U");
  }
  if (std::isnan(value.real)) return type + "(NAN)";
  if (std::isinf(value.real)) return type + (value.real < 0 ? "(-INFINITY)" : "(INFINITY)");
  std::string text = toString(value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (value.dtype == DType::F32) text += 'f';
  return std::signbit(value.real) ? "(" + text + ")" : text;
}

std::string operationText(Opcode opcode, DType operandType, DType resultType,
                          const std::vector<std::string>& operands) {
  const bool floats = isFloat(operandType);
  const std::string type = typeName(operandType);
  const auto call = [&](std::string_view function) {
    return fmt::format("{}({})", function, fmt::join(operands, ", "));
  };
  const auto infix = [&](std::string_view sign) {
    return fmt::format("{} {} {}", operands[0], sign, operands[1]);
  };
  // Signed overflow is undefined in C++, and wraps in the IR.
  const auto wrapping = [&](const std::string& rest) {
    return fmt::format("{}({}{})", type, bytesOf(operandType) == 8 ? "(uint64_t)" : "(uint32_t)",
                       rest);
  };
  const auto arithmetic = [&](const std::string& text) { return floats ? text : wrapping(text); };

  switch (opcode) {
    case Opcode::Cast:
      return castText(operandType, resultType, operands[0]);
    case Opcode::Bitcast:
      return call(fmt::format("bitcast<{}>", typeName(resultType)));
    case Opcode::Neg:
      return floats ? "-" + operands[0] : wrapping("0 - " + operands[0]);
    case Opcode::Not:
      return (operandType == DType::Bool ? "!" : "~") + operands[0];
    case Opcode::Add:
      return arithmetic(infix("+"));
    case Opcode::Sub:
      return arithmetic(infix("-"));
    case Opcode::Mul:
      return arithmetic(infix("*"));
    case Opcode::Div:
      return floats ? infix("/") : call("quotient");
    case Opcode::Min:
      return call("minimum");
    case Opcode::Max:
      return call("maximum");
    case Opcode::And:
      return infix("&");
    case Opcode::Or:
      return infix("|");
    case Opcode::Xor:
      return infix("^");
    case Opcode::Equal:
      return infix("==");
    case Opcode::Less:
      return infix("<");
    case Opcode::LessEqual:
      return infix("<=");
    case Opcode::Select:
      return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    default:
      break;
  }
  if (floats)
    return call(fmt::format("{}{}", mathFunction(opcode), operandType == DType::F32 ? "f" : ""));
  if (opcode == Opcode::Rem) return call("leftover");
  if (opcode == Opcode::Fma) return wrapping(infix("*") + " + " + operands[2]);
  expect(opcode == Opcode::Abs, "an opcode has no spelling for integers");
  if (!isSigned(operandType)) return operands[0];
  return fmt::format("{0} < 0 ? {1} : {0}", operands[0], wrapping("0 - " + operands[0]));
}

}  // namespace salicon::cuda
