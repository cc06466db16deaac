#include "ir/graph/coded_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

namespace salicon {
namespace {

/// What a float does with the codes that are not ordinary numbers.
enum class Specials : uint8_t {
  None,
  NaNAtTop,           ///< The highest code of each sign is NaN.
  InfinityAndNaN,     ///< As in IEEE 754.
  NaNForNegativeZero  ///< There is one NaN, and one zero.
};

/// A sign, a biased exponent and a fraction, with subnormals.
struct FloatFormat {
  DType dtype;
  int fractionBits;
  int bias;
  Specials specials = Specials::InfinityAndNaN;
  /// The codes of the largest finite value, and of what NaN becomes.
  int64_t largest = 0;
  int64_t nan = 0;

  int64_t sign() const { return int64_t{1} << (bitsOf(dtype) - 1); }
};

constexpr FloatFormat kSingle = {DType::F32, 23, 127};
constexpr FloatFormat kDouble = {DType::F64, 52, 1023};

constexpr std::array kFormats = std::to_array<FloatFormat>({
    {DType::F8E4M3FN, 3, 7, Specials::NaNAtTop, 0x7E, 0x7F},
    {DType::F8E4M3FNUZ, 3, 8, Specials::NaNForNegativeZero, 0x7F, 0x80},
    {DType::F8E5M2, 2, 15, Specials::InfinityAndNaN, 0x7B, 0x7E},
    {DType::F8E5M2FNUZ, 2, 16, Specials::NaNForNegativeZero, 0x7F, 0x80},
    // These have no NaN. ONNX's reference gives the zero of the other sign.
    {DType::F6E2M3, 3, 1, Specials::None, 0x1F, 0x20},
    {DType::F6E3M2, 2, 3, Specials::None, 0x1F, 0x20},
    {DType::F4E2M1, 1, 1, Specials::None, 0x7, 0x8},
});

/// F8E8M0 is an exponent alone, biased as that of F32 is. This code is its NaN.
constexpr int64_t kNoPower = 0xFF;

const FloatFormat& formatOf(DType dtype) {
  return *std::ranges::find(kFormats, dtype, &FloatFormat::dtype);
}

constexpr int64_t bit(int position) { return int64_t{1} << position; }

/// Arithmetic on unsigned words. Unlike Builder's own, its numbers are exact to 64 bits.
struct Words {
  Builder& b;
  DType dtype;

  Value of(int64_t number) const {
    return b.constant(Tensor::of(Scalar::ofInteger(dtype, number)));
  }
  Value map(Opcode opcode, Value word, int64_t number) const {
    return b.map(opcode, {word, of(number)});
  }
  Value plus(Value word, int64_t number) const { return map(Opcode::Add, word, number); }
  Value masked(Value word, int64_t mask) const { return map(Opcode::And, word, mask); }
  Value up(Value word, int places) const { return map(Opcode::Mul, word, bit(places)); }
  Value down(Value word, int places) const { return map(Opcode::Div, word, bit(places)); }
  Value is(Value word, int64_t number) const { return map(Opcode::Equal, word, number); }
};

Value isNumber(Builder& b, Value x) { return b.map(Opcode::Equal, {x, x}); }

Value decodeFloat(Builder& b, Value code, const FloatFormat& format) {
  const Words w{b, DType::U32};
  const int shift = kSingle.fractionBits - format.fractionBits;
  const Value magnitude = w.masked(code, format.sign() - 1);
  const int64_t rebias = (kSingle.bias - format.bias) * bit(kSingle.fractionBits);
  const Value normal = b.bitcast(w.plus(w.up(magnitude, shift), rebias), DType::F32);
  const Value subnormal = b.mul(b.cast(b.cast(magnitude, DType::I32), DType::F32),
                                std::ldexp(1.0, 1 - format.bias - format.fractionBits));
  Value x = b.select(w.map(Opcode::Less, magnitude, bit(format.fractionBits)), subnormal, normal);

  const Value nan = b.scalar(DType::F32, NAN);
  if (format.specials == Specials::NaNForNegativeZero) {
    x = b.select(w.is(code, format.nan), nan, x);
  } else if (format.specials != Specials::None) {
    x = b.select(w.map(Opcode::LessEqual, magnitude, format.largest), x, nan);
  }
  if (format.specials == Specials::InfinityAndNaN) {
    x = b.select(w.is(magnitude, format.largest + 1), b.scalar(DType::F32, INFINITY), x);
  }
  return b.select(w.map(Opcode::Less, code, format.sign()), x, b.map(Opcode::Neg, {x}));
}

Value encodeFloat(Builder& b, Value x, const FloatFormat& format, bool saturate) {
  const bool isDouble = x->dtype() == DType::F64;
  const FloatFormat& source = isDouble ? kDouble : kSingle;
  const Words w{b, isDouble ? DType::U64 : DType::U32};
  x = b.cast(x, source.dtype);
  const Value size = b.map(Opcode::Abs, {x});
  const Value magnitude = b.bitcast(size, w.dtype);

  // Adding just under a half, and the last bit that stays, rounds ties to even. A carry out of the
  // fraction raises the exponent, as it should.
  const int shift = source.fractionBits - format.fractionBits;
  const Value half = w.plus(w.masked(w.down(magnitude, shift), 1), bit(shift - 1) - 1);
  const Value normal = w.plus(w.down(b.add(magnitude, half), shift),
                              (format.bias - source.bias) * bit(format.fractionBits));
  const Value steps = b.mul(size, std::ldexp(1.0, format.bias - 1 + format.fractionBits));
  Value code = b.select(b.less(size, std::ldexp(1.0, 1 - format.bias)),
                        b.cast(b.map(Opcode::Round, {steps}), w.dtype), normal);

  // The code after the largest is infinity where there is one, and otherwise NaN.
  const bool overflows = !saturate && format.specials != Specials::None;
  code = w.map(Opcode::Min, code, format.largest + (overflows ? 1 : 0));
  code = b.select(isNumber(b, x), code, w.of(format.nan));

  const Value sign = w.masked(
      w.down(b.bitcast(x, w.dtype), bitsOf(source.dtype) - bitsOf(format.dtype)), format.sign());
  const Value withSign = b.map(Opcode::Xor, {code, sign});
  if (format.specials != Specials::NaNForNegativeZero) return withSign;
  return b.select(w.is(w.masked(code, format.sign() - 1), 0), code, withSign);
}

Value decodePower(Builder& b, Value code) {
  const Words w{b, DType::U32};
  // The least power is a subnormal of F32.
  const Value bits =
      w.map(Opcode::Max, w.up(code, kSingle.fractionBits), bit(kSingle.fractionBits - 1));
  return b.select(w.is(code, kNoPower), b.scalar(DType::F32, NAN), b.bitcast(bits, DType::F32));
}

/// In F64, where every power in range is normal. The sign is ignored.
Value encodePower(Builder& b, Value x, const Encoding& how) {
  const Words w{b, DType::U64};
  const Value size = b.map(Opcode::Abs, {b.cast(x, DType::F64)});
  const Value inRange =
      b.min(b.max(size, std::ldexp(1.0, -kSingle.bias)), std::ldexp(1.0, kSingle.bias));
  const int64_t nudge = how.rounding == Rounding::Up     ? bit(kDouble.fractionBits) - 1
                        : how.rounding == Rounding::Down ? 0
                                                         : bit(kDouble.fractionBits - 1);
  const Value exponent = w.down(w.plus(b.bitcast(inRange, w.dtype), nudge), kDouble.fractionBits);
  const Value hasCode = how.saturate ? isNumber(b, size) : b.map(Opcode::Equal, {size, inRange});
  return b.select(hasCode, w.plus(exponent, kSingle.bias - kDouble.bias), w.of(kNoPower));
}

Value decodeInteger(Builder& b, Value code, DType dtype) {
  const int64_t least = rangeOfCodedInteger(dtype).min;
  if (least == 0) return code;
  const Words w{b, DType::U8};
  return b.cast(w.plus(w.map(Opcode::Xor, code, -least), least), DType::I8);
}

/// Unlike the wider integers, ONNX rounds these.
Value encodeInteger(Builder& b, Value x, DType dtype) {
  if (isFloat(x->dtype())) x = b.cast(b.map(Opcode::Round, {x}), DType::I32);
  return Words{b, DType::U8}.masked(b.cast(x, DType::U8), bit(bitsOf(dtype)) - 1);
}

/// The place values of a byte's fields, as a U8 vector.
Value placesOf(Builder& b, DType dtype, bool lowestFirst) {
  std::vector<int64_t> places;
  for (int position = 0; position < 8; position += bitsOf(dtype)) places.push_back(bit(position));
  if (!lowestFirst) std::ranges::reverse(places);
  return b.constant(Tensor::ofIntegers(DType::U8, {std::ssize(places)}, places));
}

/// Cuts a vector of `from`-bit fields, as one stream of bits, into `count` fields of `to` bits.
/// Both widths divide 24. It is all maps and views, so that it fuses with whatever reads it.
Value regroup(Builder& b, Value fields, int from, int to, Expr count) {
  constexpr int kWordBits = 24;
  const Words w{b, DType::U32};
  const int given = kWordBits / from;
  const int taken = kWordBits / to;
  const Expr words = ceilDiv(fields->shape()[0], given);
  const Value rows =
      b.reshape(b.pad(fields, {0}, {words * given - fields->shape()[0]}), {words, given});
  Value word = w.of(0);
  for (int field = 0; field < given; ++field) {
    word = b.add(word, w.up(b.cast(b.slice(rows, 1, field, 1), w.dtype), field * from));
  }
  std::vector<int64_t> lifts;
  for (int field = 1; field <= taken; ++field) lifts.push_back(bit(32 - field * to));
  const Value lifted = b.mul(word, b.constant(Tensor::ofIntegers(w.dtype, {taken}, lifts)));
  const Value result = b.cast(w.down(lifted, 32 - to), DType::U8);
  return b.slice(b.reshape(result, {words * taken}), 0, 0, count);
}

Value spellDecoding(Builder& b, Value value) {
  const DType dtype = value->dtype();
  const Value code = b.bitcast(value, DType::U8);
  if (isCodedInteger(dtype)) return decodeInteger(b, code, dtype);
  const Value word = b.cast(code, DType::U32);
  return dtype == DType::F8E8M0 ? decodePower(b, word) : decodeFloat(b, word, formatOf(dtype));
}

Value spellEncoding(Builder& b, Value x, DType dtype, const Encoding& how) {
  const Value code = isCodedInteger(dtype)    ? encodeInteger(b, x, dtype)
                     : dtype == DType::F8E8M0 ? encodePower(b, x, how)
                                              : encodeFloat(b, x, formatOf(dtype), how.saturate);
  return b.bitcast(b.cast(code, DType::U8), dtype);
}

bool straddlesBytes(DType dtype) { return 8 % bitsOf(dtype) != 0; }

}  // namespace

bool isCodedCast(Value node) {
  return node->isMap(Opcode::Cast) &&
         (isCoded(node->dtype()) || isCoded(node->operands[0]->dtype()));
}

Value spellCast(Builder& b, Value value, DType dtype) {
  return isCoded(dtype) ? spellEncoding(b, value, dtype, {}) : spellDecoding(b, value);
}

Value decode(Builder& b, Value value) {
  if (hasCasts(value->dtype())) return b.cast(value, DType::F32);
  return isCoded(value->dtype()) ? spellDecoding(b, value) : value;
}

Value encode(Builder& b, Value value, DType dtype, const Encoding& how) {
  if (value->dtype() == dtype) return value;
  const Value x = decode(b, value);
  if (hasCasts(dtype) && how.saturate && computeType(x->dtype()) == DType::F32)
    return b.cast(b.cast(x, DType::F32), dtype);
  return spellEncoding(b, x, dtype, how);
}

Expr packedBytes(const TensorType& type) {
  return ceilDiv(elementCount(type.shape) * bitsOf(type.dtype), 8);
}

Value pack(Builder& b, Value value) {
  const int fields = 8 / bitsOf(value->dtype());
  const Expr count = elementCount(value->shape());
  const Expr bytes = packedBytes(value->type);
  const Value codes = b.reshape(b.bitcast(value, DType::U8), {count});
  if (straddlesBytes(value->dtype())) return regroup(b, codes, bitsOf(value->dtype()), 8, bytes);
  const Value rows = b.reshape(b.pad(codes, {0}, {bytes * fields - count}), {bytes, fields});
  return b.reduce(Opcode::Add, b.mul(rows, placesOf(b, value->dtype(), true)), {1});
}

Value unpack(Builder& b, Value bytes, const TensorType& type) {
  const int bits = bitsOf(type.dtype);
  if (straddlesBytes(type.dtype)) {
    const Value codes = regroup(b, bytes, 8, bits, elementCount(type.shape));
    return b.bitcast(b.reshape(codes, type.shape), type.dtype);
  }
  const Expr count = bytes->shape()[0];
  // A product wraps away the higher fields, so one fixed shift then leaves the wanted one.
  const Value lifted = b.mul(b.reshape(bytes, {count, 1}), placesOf(b, type.dtype, false));
  const Value codes = b.reshape(Words{b, DType::U8}.down(lifted, 8 - bits), {count * (8 / bits)});
  return b.bitcast(b.reshape(b.slice(codes, 0, 0, elementCount(type.shape)), type.shape),
                   type.dtype);
}

Tensor pack(const Tensor& tensor) {
  const int bits = bitsOf(tensor.dtype());
  Tensor packed(DType::U8, {packedBytes(tensor.type()).value()});
  std::byte* bytes = packed.mutableData();
  std::fill_n(bytes, packed.size(), std::byte{0});
  for (int64_t index = 0, size = tensor.size(); index < size; ++index) {
    const auto [byte, shift] = std::div(index * bits, int64_t{8});
    bytes[byte] |= tensor.data()[index] << shift;
    if (shift + bits > 8) bytes[byte + 1] |= tensor.data()[index] >> (8 - shift);
  }
  return packed;
}

Tensor unpack(const std::byte* bytes, DType dtype, std::vector<int64_t> extents) {
  const int bits = bitsOf(dtype);
  const auto mask = static_cast<std::byte>(bit(bits) - 1);
  Tensor tensor(dtype, std::move(extents));
  std::byte* codes = tensor.mutableData();
  for (int64_t index = 0, size = tensor.size(); index < size; ++index) {
    const auto [byte, shift] = std::div(index * bits, int64_t{8});
    const std::byte rest = shift + bits > 8 ? bytes[byte + 1] << (8 - shift) : std::byte{0};
    codes[index] = (bytes[byte] >> shift | rest) & mask;
  }
  return tensor;
}

}  // namespace salicon
