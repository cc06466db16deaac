// Logic, shifts and bit fields.
#include <algorithm>
#include <bit>

#include "tools/gpusim/instructions/integer.h"

namespace salicon::gpusim {
namespace {

template <typename T>
T shiftLeft(T bits, uint32_t count) {
  return count < kBitsOf<T> ? bits << count : 0;
}

template <typename T>
T shiftRight(T bits, uint32_t count) {
  if constexpr (std::is_signed_v<T>) return bits >> std::min(count, kBitsOf<T> - 1);
  return count < kBitsOf<T> ? bits >> count : 0;
}

template <typename T>
T lowBits(uint32_t count) {
  return ~shiftLeft(~T{0}, count);
}

void decodeNot(Operation& operation) {
  const Type type = operation.takeType();
  if (type == kPredicate) {
    return operation.write(type, invertPredicate(operation.builder(), operation.read(1, type)));
  }
  decodeIntegers(operation, type, forBits(type, []<typename T>(T bits) { return ~bits; }));
}

void decodeShift(Operation& operation) {
  const Type type = operation.takeType();
  const Lanewise shift =
      operation.name() == "shl"
          ? forBits(type, []<typename T>(T bits, uint32_t count) { return shiftLeft(bits, count); })
          : forInteger(type,
                       []<typename T>(T bits, uint32_t count) { return shiftRight(bits, count); });
  operation.write(
      type, operation.compute(shift, {readInteger(operation, 1, type), operation.read(2, kU32)}));
}

/// An operand that counts bits of a word, limited as .clamp or .wrap says.
Value readBitCount(Operation& operation, size_t index, bool wraps) {
  return operation.compute(wraps ? lanewise([](uint32_t count) { return count % 32; })
                                 : lanewise([](uint32_t count) { return std::min(count, 32U); }),
                           {operation.read(index, kU32)});
}

void decodeFunnelShift(Operation& operation) {
  const Type type = operation.takeType();
  const Lanewise left = lanewise([](uint32_t low, uint32_t high, uint32_t count) {
    return shiftLeft(high, count) | shiftRight(low, 32 - count);
  });
  const Lanewise right = lanewise([](uint32_t low, uint32_t high, uint32_t count) {
    return shiftLeft(high, 32 - count) | shiftRight(low, count);
  });
  const Value count = readBitCount(operation, 3, operation.requireOneOf({"clamp", "wrap"}) == 1);
  operation.write(type,
                  operation.compute(operation.requireOneOf({"l", "r"}) == 0 ? left : right,
                                    {operation.read(1, type), operation.read(2, type), count}));
}

void decodeBitMask(Operation& operation) {
  const bool wraps = operation.requireOneOf({"clamp", "wrap"}) == 1;
  const auto mask = [](uint32_t start, uint32_t count) {
    return shiftLeft(lowBits<uint32_t>(count), start);
  };
  operation.write(operation.takeType(),
                  operation.compute(lanewise(mask), {readBitCount(operation, 1, wraps),
                                                     readBitCount(operation, 2, wraps)}));
}

void decodeExtract(Operation& operation) {
  const auto extract = []<typename T>(T bits, uint32_t start, uint32_t count) -> T {
    count &= 0xFF;
    const T field = shiftRight(bits, start & 0xFF);
    if (count >= kBitsOf<T>) return field;
    return count == 0 ? 0 : field << (kBitsOf<T> - count) >> (kBitsOf<T> - count);
  };
  const Type type = operation.takeType();
  operation.write(type, operation.compute(forInteger(type, extract),
                                          {operation.read(1, type), operation.read(2, kU32),
                                           operation.read(3, kU32)}));
}

void decodeInsert(Operation& operation) {
  const auto insert = []<typename T>(T field, T bits, uint32_t start, uint32_t count) {
    const T mask = shiftLeft(lowBits<T>(count & 0xFF), start & 0xFF);
    return (bits & ~mask) | (shiftLeft(field, start & 0xFF) & mask);
  };
  const Type type = operation.takeType();
  operation.write(type, operation.compute(forBits(type, insert),
                                          {operation.read(1, type), operation.read(2, type),
                                           operation.read(3, kU32), operation.read(4, kU32)}));
}

void decodePermute(Operation& operation) {
  const auto permute = [](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    SALICON_UNROLL
    for (uint32_t place = 0; place < 4; ++place) {
      const uint32_t selector = selectors >> 4 * place;
      const uint32_t byte = ((selector & 4) != 0 ? high : low) >> 8 * (selector & 3) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
    }
    return result;
  };
  decodeIntegers(operation, operation.takeType(), lanewise(permute));
}

void decodeTruthTable(Operation& operation) {
  const auto lookUp = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    SALICON_UNROLL
    for (uint32_t row = 0; row < 8; ++row) {
      result |= spread(table, row) & ~(a ^ spread(row, 2)) & ~(b ^ spread(row, 1)) &
                ~(c ^ spread(row, 0));
    }
    return result;
  };
  decodeIntegers(operation, operation.takeType(), lanewise(lookUp));
}

void decodeReverse(Operation& operation) {
  decodeSignless(operation, []<typename T>(T bits) {
    T reversed = 0;
    for (uint32_t bit = 0; bit < kBitsOf<T>; ++bit) reversed = reversed << 1 | (bits >> bit & 1);
    return reversed;
  });
}

/// The place of the highest bit that is not a sign bit, or how far below the top it is.
template <bool FromTop>
void decodeFindBit(Operation& operation) {
  decodeSigned(operation, []<typename T>(T bits) -> uint32_t {
    if constexpr (std::is_signed_v<T>) bits ^= bits >> (kBitsOf<T> - 1);
    const uint32_t zeros = std::countl_zero(static_cast<std::make_unsigned_t<T>>(bits));
    return bits == 0 ? ~0U : FromTop ? zeros : kBitsOf<T> - 1 - zeros;
  });
}

}  // namespace

Opcodes bitOpcodes() {
  return {
      {"and",
       [](Operation& op) { decodeSignless(op, []<typename T>(T a, T b) { return a & b; }); }},
      {"or", [](Operation& op) { decodeSignless(op, []<typename T>(T a, T b) { return a | b; }); }},
      {"xor",
       [](Operation& op) { decodeSignless(op, []<typename T>(T a, T b) { return a ^ b; }); }},
      {"cnot",
       [](Operation& op) { decodeSignless(op, []<typename T>(T x) -> T { return x == 0; }); }},
      {"popc",
       [](Operation& op) { decodeSignless(op, []<typename T>(T x) { return std::popcount(x); }); }},
      {"clz",
       [](Operation& op) {
         decodeSignless(op, []<typename T>(T x) { return std::countl_zero(x); });
       }},
      {"bfind",
       [](Operation& op) {
         (op.take("shiftamt") ? decodeFindBit<true> : decodeFindBit<false>)(op);
       }},
      {"not", decodeNot},
      {"shl", decodeShift},
      {"shr", decodeShift},
      {"shf", decodeFunnelShift},
      {"bmsk", decodeBitMask},
      {"bfe", decodeExtract},
      {"bfi", decodeInsert},
      {"prmt", decodePermute},
      {"lop3", decodeTruthTable},
      {"brev", decodeReverse},
  };
}

}  // namespace salicon::gpusim
