// Floating-point arithmetic. An approximate instruction gives the host's result, which is at least
// as accurate as the hardware's.
#include "tools/gpusim/instructions/floating.h"

#include <cfenv>
#include <cmath>
#include <limits>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/fma.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

void runWithHostRounding(Warp& warp, const Instruction& instruction) {
  constexpr int kHostModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kHostModes[instruction.mode]);
  instruction.inner(warp, instruction);
  std::fesetround(FE_TONEAREST);
}

/// What one element of an instruction counts as.
struct ElementCost {
  uint8_t flops = 0;
  uint8_t specialFunctions = 0;
};

/// Applies `function`, which works in `computed`, to each element of the operands.
void decodeElements(Operation& operation, Type type, Type computed, const Lanewise& function,
                    ElementCost cost) {
  Builder& builder = operation.builder();
  const Rounding rounding = takeRounding(operation);
  const bool flushes = operation.take("ftz");
  const Clamp clamp(operation);
  if (operation.operandCount() != function.arity + 1U) refuse("this form is not implemented");
  const auto flushed = [&](Value value) {
    return flushes ? flushSubnormals(builder, value, type) : value;
  };

  std::array<Value, 2> results;
  for (uint32_t element = 0; element < type.elements; ++element) {
    std::array<Value, 3> inputs;
    for (size_t index = 0; index < function.arity; ++index) {
      inputs[index] =
          widenFloat(builder, flushed(operation.read(index + 1, type)), type, element, computed);
    }
    const Value result = builder.compute(function, std::span(inputs).first(function.arity));
    builder.last().flops = cost.flops;
    builder.last().wideFlops = type.isHalf() ? 0 : cost.flops - cost.specialFunctions;
    builder.last().specialFunctions = cost.specialFunctions;
    roundLast(builder, rounding);
    results[element] = narrowFloat(builder, clamp.apply(builder, result), type, rounding);
  }
  operation.write(
      type, flushed(type.elements == 2 ? packHalves(builder, results[0], results[1]) : results[0]));
}

template <typename Function>
void decodeFloat(Operation& operation, uint8_t flops, Function function,
                 uint8_t specialFunctions = 0) {
  const Type type = operation.takeType();
  const Type computed = type.isWide() ? kF64 : kF32;
  decodeElements(operation, type, computed, forFloat(computed, function),
                 {flops, specialFunctions});
}

template <typename Function>
void decodeFunction(Operation& operation, Function function) {
  operation.takeOneOf({"approx", "full"});
  decodeFloat(operation, 1, function, 1);
}

void decodeFma(Operation& operation) {
  const Type type = operation.takeType();
  // Rounding a sum to f32 and then to 16 bits could break a tie the wrong way.
  const Type computed = type == kF32 ? kF32 : kF64;
  decodeElements(operation, type, computed, fusedMultiplyAdd(computed), {.flops = 2});
}

void decodeDivide(Operation& operation) {
  if (!operation.take("approx")) {
    return decodeFunction(operation, []<typename T>(T a, T b) { return a / b; });
  }
  // The hardware multiplies by a reciprocal, and flushes that when it is subnormal.
  const auto divide = [](float a, float b) {
    return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
  };
  decodeElements(operation, operation.takeType(), kF32, lanewise(divide), {1, 1});
}

/// The greater or lesser of two numbers, with -0 below +0.
template <bool IsMax, typename T>
T extreme(T a, T b) {
  const bool aIsLess = a < b || (a == b && std::copysign(T{1}, a) < 0);
  return aIsLess == IsMax ? b : a;
}

/// min and max prefer a number to a NaN, unless .NaN says otherwise.
template <bool IsMax>
void decodeExtreme(Operation& operation) {
  if (operation.take("NaN")) {
    decodeFloat(operation, 0, []<typename T>(T a, T b) {
      return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : extreme<IsMax>(a, b);
    });
  } else {
    decodeFloat(operation, 0, []<typename T>(T a, T b) {
      return std::isnan(a) ? b : std::isnan(b) ? a : extreme<IsMax>(a, b);
    });
  }
}

void decodeCopySign(Operation& operation) {
  decodeFloat(operation, 0, []<typename T>(T sign, T size) { return std::copysign(size, sign); });
}

}  // namespace

Rounding takeRounding(Operation& operation) {
  return static_cast<Rounding>(operation.takeOneOf({"rn", "rz", "rm", "rp"}).value_or(0));
}

void roundLast(Builder& builder, Rounding rounding) {
  if (rounding == Rounding::Nearest) return;
  Instruction& instruction = builder.last();
  instruction.inner = std::exchange(instruction.handler, runWithHostRounding);
  instruction.mode = static_cast<uint8_t>(rounding);
}

Value flushSubnormals(Builder& builder, Value value, Type type) {
  const auto flush = []<typename T>(T bits, T exponent, T rest) {
    return (bits & exponent) == 0 ? bits & ~rest : bits;
  };
  const uint32_t mantissaBits = type.bits == 64                 ? 52
                                : type.bits == 32               ? 23
                                : type.kind == Type::BrainFloat ? kBrainMantissaBits
                                                                : kHalfMantissaBits;
  const uint64_t mantissa = (uint64_t{1} << mantissaBits) - 1;
  const uint64_t exponent = (~uint64_t{0} >> (65 - type.bits)) & ~mantissa;
  for (uint32_t shift = 0; shift < type.bits * type.elements; shift += type.bits) {
    value = builder.compute(forBits(type, flush), {value, builder.wideConstant(exponent << shift),
                                                   builder.wideConstant(mantissa << shift)});
  }
  return value;
}

Value Clamp::apply(Builder& builder, Value value) const {
  const Type type = value.isWide() ? kF64 : kF32;
  const auto saturate = []<typename T>(T x) { return x > 1 ? T{1} : x > 0 ? x : T{0}; };
  const auto rectify = []<typename T>(T x) { return x <= 0 ? T{0} : x; };
  if (saturates) return builder.compute(forFloat(type, saturate), {value});
  return rectifies ? builder.compute(forFloat(type, rectify), {value}) : value;
}

void decodeFloatArithmetic(Operation& operation) {
  static const Opcodes kArithmetic = {
      {"add",
       [](Operation& op) { decodeFloat(op, 1, []<typename T>(T a, T b) { return a + b; }); }},
      {"sub",
       [](Operation& op) { decodeFloat(op, 1, []<typename T>(T a, T b) { return a - b; }); }},
      {"mul",
       [](Operation& op) { decodeFloat(op, 1, []<typename T>(T a, T b) { return a * b; }); }},
      {"neg", [](Operation& op) { decodeFloat(op, 0, []<typename T>(T x) { return -x; }); }},
      {"abs",
       [](Operation& op) { decodeFloat(op, 0, []<typename T>(T x) { return std::fabs(x); }); }},
      {"mad", decodeFma},
      {"div", decodeDivide},
      {"min", decodeExtreme<false>},
      {"max", decodeExtreme<true>},
  };
  kArithmetic.at(operation.name())(operation);
}

Opcodes floatOpcodes() {
  return {
      {"fma", decodeFma},
      {"copysign", decodeCopySign},
      {"rcp", [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return 1 / x; }); }},
      {"sqrt",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::sqrt(x); }); }},
      {"rsqrt",
       [](Operation& op) {
         decodeFunction(op, []<typename T>(T x) -> T { return 1 / std::sqrt(double{x}); });
       }},
      {"ex2",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::exp2(x); }); }},
      {"lg2",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::log2(x); }); }},
      {"sin",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::sin(x); }); }},
      {"cos",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::cos(x); }); }},
      {"tanh",
       [](Operation& op) { decodeFunction(op, []<typename T>(T x) { return std::tanh(x); }); }},
  };
}

}  // namespace salicon::gpusim
