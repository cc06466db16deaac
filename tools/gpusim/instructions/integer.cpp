// Integer arithmetic. It wraps, so it is done in unsigned types wherever the sign does not matter.
#include "tools/gpusim/instructions/integer.h"

#include <algorithm>
#include <limits>

#include "tools/gpusim/instructions/floating.h"

namespace salicon::gpusim {
namespace {

template <typename T>
using Twice =
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>;

template <typename T>
T negate(T x) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
}

/// Writes `a + b` or `a - b`, through the carry flag if the instruction reads or sets that.
void writeSum(Operation& operation, Type type, Value a, Value b, bool subtracts) {
  Builder& builder = operation.builder();
  const bool readsCarry = operation.name().ends_with('c');
  const bool setsCarry = operation.take("cc");
  if (!readsCarry && !setsCarry) {
    const auto subtract = []<typename T>(T x, T y) { return x - y; };
    return operation.write(type, subtracts ? builder.compute(forBits(type, subtract), {a, b})
                                           : addIntegers(builder, a, b));
  }
  const auto sum = []<typename T>(T x, T y, uint32_t carry, uint32_t minus) {
    return minus != 0 ? x - y - carry : x + y + carry;
  };
  const auto carryOut = []<typename T>(T x, T y, uint32_t carry, uint32_t minus) {
    const T room = minus != 0 ? x : ~x;
    return y > room || (y == room && carry != 0);
  };
  const Value carry = readsCarry ? builder.carryFlag() : builder.constant(0);
  const Value minus = builder.constant(subtracts ? 1 : 0);
  const Value result = builder.compute(forBits(type, sum), {a, b, carry, minus});
  if (setsCarry) {
    builder.assign(builder.carryFlag(),
                   builder.compute(forBits(type, carryOut), {a, b, carry, minus}));
  }
  operation.write(type, result);
}

template <bool Subtracts>
void decodeSum(Operation& operation) {
  if (operation.take("sat")) {
    const auto saturate = [](int32_t a, int32_t b) -> int32_t {
      using Limits = std::numeric_limits<int32_t>;
      return std::clamp<int64_t>(Subtracts ? int64_t{a} - b : int64_t{a} + b, Limits::min(),
                                 Limits::max());
    };
    return decodeIntegers(operation, operation.takeType(), lanewise(saturate));
  }
  const Type type = operation.takeType();
  writeSum(operation, type, operation.read(1, type), operation.read(2, type), Subtracts);
}

/// The product of operands 1 and 2. Changes `type` to the product's.
Value multiply(Operation& operation, Type& type) {
  enum Part : uint8_t { Low, High, Whole };
  const size_t part = operation.requireOneOf({"lo", "hi", "wide"});
  const Type factor = type;
  const Value a = readInteger(operation, 1, factor);
  const Value b = readInteger(operation, 2, factor);
  if (part == Whole) type.bits *= 2;
  if (part == Low || factor.bits == 16) {
    const Value product =
        operation.compute(forBits(factor, []<typename T>(T x, T y) { return x * y; }), {a, b});
    return part == High ? upperHalf(operation.builder(), product) : product;
  }
  if (part == High) {
    const auto high = []<typename T>(T x, T y) {
      return static_cast<T>(Twice<T>{x} * y >> kBitsOf<T>);
    };
    return operation.compute(forInteger(factor, high), {a, b});
  }
  const auto whole = []<typename T>(T x, T y) { return Twice<T>{x} * y; };
  return operation.compute(
      factor.isSigned() ? lanewiseAs<int32_t>(whole) : lanewiseAs<uint32_t>(whole), {a, b});
}

void decodeMultiply(Operation& operation) {
  Type type = operation.takeType();
  const Value product = multiply(operation, type);
  operation.write(type, product);
}

void decodeMultiplyAdd(Operation& operation) {
  Type type = operation.takeType();
  const Value product = multiply(operation, type);
  writeSum(operation, type, product, operation.read(3, type), false);
}

// Dividing by zero gives an unspecified value on a GPU, and must not stop the host.
void decodeIntegerDivide(Operation& operation) {
  decodeSigned(operation, []<typename T>(T a, T b) -> T {
    if (b == 0) return ~T{0};
    return std::is_signed_v<T> && b == ~T{0} ? negate(a) : a / b;
  });
}

void decodeRemainder(Operation& operation) {
  decodeSigned(operation, []<typename T>(T a, T b) -> T {
    if (b == 0) return ~T{0};
    return std::is_signed_v<T> && b == ~T{0} ? 0 : a % b;
  });
}

void decodeNegate(Operation& operation) {
  decodeSignless(operation, []<typename T>(T x) { return negate(x); });
}

void decodeAbsolute(Operation& operation) {
  decodeSignless(operation,
                 []<typename T>(T x) { return x >> (kBitsOf<T> - 1) != 0 ? negate(x) : x; });
}

void decodeMinimum(Operation& operation) {
  decodeSigned(operation, []<typename T>(T a, T b) { return a < b ? a : b; });
}

void decodeMaximum(Operation& operation) {
  decodeSigned(operation, []<typename T>(T a, T b) { return a < b ? b : a; });
}

void decodeDotProduct(Operation& operation) {
  const auto dot = [](uint32_t a, uint32_t b, uint32_t sum, uint32_t aSign, uint32_t bSign) {
    for (uint32_t shift = 0; shift < 32; shift += 8) {
      sum += (((a >> shift & 0xFF) ^ aSign) - aSign) * (((b >> shift & 0xFF) ^ bSign) - bSign);
    }
    return sum;
  };
  const Value aSign = operation.constant(operation.takeType().isSigned() ? 0x80 : 0);
  const Value bSign = operation.constant(operation.takeType().isSigned() ? 0x80 : 0);
  operation.write(
      kU32, operation.compute(lanewise(dot), {operation.read(1, kU32), operation.read(2, kU32),
                                              operation.read(3, kU32), aSign, bSign}));
}

/// The two halves of `a`, times the lower or the upper two bytes of `b`.
void decodeHalvesDotProduct(Operation& operation) {
  const auto dot = [](uint32_t a, uint32_t b, uint32_t sum, uint32_t aSign, uint32_t bSign) {
    for (uint32_t i = 0; i < 2; ++i) {
      sum += (((a >> 16 * i & 0xFFFF) ^ aSign) - aSign) * (((b >> 8 * i & 0xFF) ^ bSign) - bSign);
    }
    return sum;
  };
  const bool upper = operation.requireOneOf({"lo", "hi"}) == 1;
  const Value aSign = operation.constant(operation.takeType().isSigned() ? 0x8000 : 0);
  const Value bSign = operation.constant(operation.takeType().isSigned() ? 0x80 : 0);
  const Value b = operation.read(2, kU32);
  const Value bytes = upper ? upperHalf(operation.builder(), b) : b;
  operation.write(kU32, operation.compute(lanewise(dot), {operation.read(1, kU32), bytes,
                                                          operation.read(3, kU32), aSign, bSign}));
}

template <Decoder DecodeInteger>
void integerOrFloat(Operation& operation) {
  (operation.hasFloatType() ? decodeFloatArithmetic : DecodeInteger)(operation);
}

}  // namespace

void decodeIntegers(Operation& operation, Type type, const Lanewise& function) {
  std::array<Value, 4> inputs;
  for (size_t index = 0; index < function.arity; ++index) {
    inputs[index] = readInteger(operation, index + 1, type);
  }
  const Value result =
      operation.builder().compute(function, std::span(inputs).first(function.arity));
  operation.write(function.wideResult ? type : kU32, result);
}

Opcodes integerOpcodes() {
  return {
      {"add", integerOrFloat<decodeSum<false>>},
      {"sub", integerOrFloat<decodeSum<true>>},
      {"mul", integerOrFloat<decodeMultiply>},
      {"mad", integerOrFloat<decodeMultiplyAdd>},
      {"div", integerOrFloat<decodeIntegerDivide>},
      {"neg", integerOrFloat<decodeNegate>},
      {"abs", integerOrFloat<decodeAbsolute>},
      {"min", integerOrFloat<decodeMinimum>},
      {"max", integerOrFloat<decodeMaximum>},
      {"addc", decodeSum<false>},
      {"subc", decodeSum<true>},
      {"madc", decodeMultiplyAdd},
      {"rem", decodeRemainder},
      {"dp2a", decodeHalvesDotProduct},
      {"dp4a", decodeDotProduct},
  };
}

}  // namespace salicon::gpusim
