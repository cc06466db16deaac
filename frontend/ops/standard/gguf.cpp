// DequantizePacked: the block formats of GGUF files, as ONNX's DequantizePacked.md lays them out.
#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "frontend/ops/standard/quantization.h"
#include "ir/graph/weights.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

/// Reads the fields of all blocks at once. Each value has a row for each block, and bit fields are
/// U32. In arithmetic, the shorter row's elements each stand for a run of the longer one's, as a
/// scale does for its group of weights.
class Blocks {
 public:
  Blocks(Builder& b, Value bytes) : b_(b), bytes_(bytes) {}

  Value bytes(int offset, int count) const {
    return b_.cast(keepNarrow(b_, b_.slice(bytes_, 1, offset, count)), DType::U32);
  }
  Value signedBytes(int offset, int count) const {
    return keepNarrow(b_, b_.bitcast(b_.slice(bytes_, 1, offset, count), DType::I8));
  }
  Value half(int offset) const {
    return b_.bitcast(b_.cast(word(offset, 2), DType::U16), DType::F16);
  }
  Value single(int offset) const { return b_.bitcast(word(offset, 4), DType::F32); }

  /// Fields of `bits` bits. Each `group` of bytes gives the lowest field of all its bytes, then the
  /// next field of all of them, and so on.
  Value planes(int offset, int count, int bits, int group) const {
    const auto fieldsOf = [&](Value words) {
      return field(byPowers(Opcode::Div, words, group, 1 << bits, 8 / bits), 0, bits);
    };
    if (!bytes_->foldable || bits == 1) return fieldsOf(bytes(offset, count));
    // Weights become codes of their own width, which packing can put in any order at no cost in
    // size.
    const Value fields = fieldsOf(b_.cast(b_.slice(bytes_, 1, offset, count), DType::U32));
    const Value codes = b_.bitcast(b_.cast(fields, DType::U8), bits == 4 ? DType::U4 : DType::U2);
    return b_.cast(keepNarrow(b_, codes), DType::U32);
  }
  /// The same for `digits` digits in base 3, which a byte holds as a fraction of 256.
  Value trits(int offset, int count, int digits) const {
    const Value fraction =
        field(byPowers(Opcode::Mul, bytes(offset, count), count, 3, digits), 0, 8);
    return field(b_.mul(fraction, 3.0), 8, 2);
  }

  Value field(Value words, int first, int bits) const {
    return b_.map(Opcode::And, b_.div(words, std::ldexp(1, first)), std::ldexp(1, bits) - 1);
  }
  /// Puts `high` above the `bits` bits of `low`.
  Value join(Value low, int bits, Value high) const {
    return b_.add(low, b_.mul(high, std::ldexp(1, bits)));
  }
  Value concat(std::vector<Value> rows) const { return b_.concat(std::move(rows), 1); }
  Value lookUp(const Reals& table, Value codes) const {
    const Value values = b_.constant(Tensor::ofReals(DType::F32, {std::ssize(table)}, table));
    return b_.gather(values, b_.cast(codes, DType::I64), 0);
  }

  Value centered(Value codes, double zero) const {
    return b_.sub(b_.cast(codes, DType::F32), zero);
  }
  Value times(Value lhs, Value rhs) const { return combine(Opcode::Mul, lhs, rhs); }
  Value plus(Value lhs, Value rhs) const { return combine(Opcode::Add, lhs, rhs); }
  Value minus(Value lhs, Value rhs) const { return combine(Opcode::Sub, lhs, rhs); }

 private:
  Value word(int offset, int size) const {
    return size == 1 ? bytes(offset, 1) : join(bytes(offset, 1), 8, word(offset + 1, size - 1));
  }

  Value byPowers(Opcode opcode, Value rows, int group, int64_t base, int count) const {
    Integers powers{1};
    while (std::ssize(powers) < count) powers.push_back(powers.back() * base);
    const Shape& shape = rows->shape();
    const Value groups = b_.reshape(rows, {shape[0], floorDiv(shape[1], group), 1, group});
    const Value factors = b_.constant(Tensor::ofIntegers(DType::U32, {count, 1}, powers));
    return b_.reshape(b_.map(opcode, {groups, factors}), {shape[0], shape[1] * count});
  }

  Value combine(Opcode opcode, Value lhs, Value rhs) const {
    const int64_t length = std::max(lhs->shape()[1].value(), rhs->shape()[1].value());
    const auto spread = [&](Value row) {
      return repeatBlocks(b_, b_.cast(row, DType::F32), 1, length / row->shape()[1].value(),
                          length);
    };
    return b_.map(opcode, {spread(lhs), spread(rhs)});
  }

  Builder& b_;
  Value bytes_;
};

Value nibbles(const Blocks& q, int offset) { return q.planes(offset, 16, 4, 16); }

/// Four bytes of fifth bits, and then the nibbles.
Value fiveBits(const Blocks& q, int offset) {
  return q.join(nibbles(q, offset + 4), 4, q.planes(offset, 4, 1, 1));
}

Value q4Symmetric(const Blocks& q) { return q.times(q.half(0), q.centered(nibbles(q, 2), 8)); }
Value q5Symmetric(const Blocks& q) { return q.times(q.half(0), q.centered(fiveBits(q, 2), 16)); }
Value q4Affine(const Blocks& q) { return q.plus(q.times(q.half(0), nibbles(q, 4)), q.half(2)); }
Value q5Affine(const Blocks& q) { return q.plus(q.times(q.half(0), fiveBits(q, 4)), q.half(2)); }
Value q8(const Blocks& q) { return q.times(q.half(0), q.signedBytes(2, 32)); }
Value q8WithSum(const Blocks& q) { return q.times(q.half(0), q.signedBytes(4, 32)); }
Value q1(const Blocks& q) { return q.times(q.half(0), q.lookUp({-1, 1}, q.planes(2, 16, 1, 1))); }
Value q2(const Blocks& q) { return q.times(q.half(0), q.centered(q.planes(2, 16, 2, 1), 1)); }

Value q2K(const Blocks& q) {
  const Value scales = q.times(q.half(80), q.field(q.bytes(0, 16), 0, 4));
  const Value minima = q.times(q.half(82), q.field(q.bytes(0, 16), 4, 4));
  return q.minus(q.times(scales, q.planes(16, 64, 2, 32)), minima);
}

Value q3K(const Blocks& q) {
  const Value scales = q.centered(q.join(q.planes(96, 8, 4, 8), 4, q.planes(104, 4, 2, 4)), 32);
  const Value codes = q.join(q.planes(32, 64, 2, 32), 2, q.planes(0, 32, 1, 32));
  return q.times(q.times(q.half(108), scales), q.centered(codes, 4));
}

/// Twelve bytes hold eight scales and eight minima of six bits. The last four of each keep their
/// low bits in the third word, and their high bits above the first four.
Value withSixBitScales(const Blocks& q, Value codes) {
  const auto sixBits = [&](int offset, int nibble) {
    const Value first = q.bytes(offset, 4);
    const Value low = q.field(q.bytes(12, 4), 4 * nibble, 4);
    return q.concat({q.field(first, 0, 6), q.join(low, 4, q.field(first, 6, 2))});
  };
  return q.minus(q.times(q.times(q.half(0), sixBits(4, 0)), codes),
                 q.times(q.half(2), sixBits(8, 1)));
}

Value q4K(const Blocks& q) { return withSixBitScales(q, q.planes(16, 128, 4, 32)); }

Value q5K(const Blocks& q) {
  return withSixBitScales(q, q.join(q.planes(48, 128, 4, 32), 4, q.planes(16, 32, 1, 32)));
}

Value q6K(const Blocks& q) {
  const Value codes = q.join(q.planes(0, 128, 4, 64), 4, q.planes(128, 64, 2, 32));
  return q.times(q.times(q.half(208), q.signedBytes(192, 16)), q.centered(codes, 32));
}

Value q8K(const Blocks& q) { return q.times(q.single(0), q.signedBytes(4, 256)); }

Value nonlinear(const Blocks& q, Value codes) {
  return q.lookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                  codes);
}

Value iq4NL(const Blocks& q) { return q.times(q.half(0), nonlinear(q, nibbles(q, 2))); }

Value iq4XS(const Blocks& q) {
  const Value scales = q.centered(q.join(q.planes(4, 4, 4, 1), 4, q.planes(2, 2, 2, 1)), 32);
  return q.times(q.times(q.half(0), scales), nonlinear(q, q.planes(8, 128, 4, 16)));
}

Value tq1(const Blocks& q) {
  const Value codes = q.concat({q.trits(0, 32, 5), q.trits(32, 16, 5), q.trits(48, 4, 4)});
  return q.times(q.half(52), q.centered(codes, 1));
}

Value tq2(const Blocks& q) { return q.times(q.half(64), q.centered(q.planes(0, 64, 2, 32), 1)); }

/// The elements are doubled and the scales halved, which keeps the largest scale finite.
Value scaledFp4(const Blocks& q, Value codes, Value scaleCodes, double (*scaleOf)(int code)) {
  Reals halves;
  for (int code = 0; code < 256; ++code) halves.push_back(scaleOf(code) / 2);
  return q.times(q.lookUp(halves, scaleCodes),
                 q.lookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes));
}

Value mxfp4(const Blocks& q) {
  return scaledFp4(q, nibbles(q, 1), q.bytes(0, 1),
                   [](int code) { return std::ldexp(1, code - 127); });
}

Value nvfp4(const Blocks& q) {
  return scaledFp4(q, q.planes(4, 32, 4, 8), q.bytes(0, 4), [](int code) {
    const int exponent = code / 8 % 16;
    const int significand = code % 8 + (exponent > 0 ? 8 : 0);
    return code == 127 ? 0 : std::ldexp(significand, std::max(exponent, 1) - 10);
  });
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr std::array kFormats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, q1},         {"gguf:q2_0", 64, 18, q2},
    {"gguf:q4_0", 32, 18, q4Symmetric}, {"gguf:q4_1", 32, 20, q4Affine},
    {"gguf:q5_0", 32, 22, q5Symmetric}, {"gguf:q5_1", 32, 24, q5Affine},
    {"gguf:q8_0", 32, 34, q8},          {"gguf:q8_1", 32, 36, q8WithSum},
    {"gguf:q2_k", 256, 84, q2K},        {"gguf:q3_k", 256, 110, q3K},
    {"gguf:q4_k", 256, 144, q4K},       {"gguf:q5_k", 256, 176, q5K},
    {"gguf:q6_k", 256, 210, q6K},       {"gguf:q8_k", 256, 292, q8K},
    {"gguf:iq4_nl", 32, 18, iq4NL},     {"gguf:iq4_xs", 256, 136, iq4XS},
    {"gguf:tq1_0", 256, 54, tq1},       {"gguf:tq2_0", 256, 66, tq2},
    {"gguf:mxfp4", 32, 17, mxfp4},      {"gguf:nvfp4", 64, 36, nvfp4},
});

const Format& formatOf(const OnnxNode& node) {
  const std::string name = node.text("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) {
    throw Error(ErrorCode::UnsupportedOperator, "format '{}' is not supported", name)
        .withAdvice("quantise the model again, as gguf:q4_k");
  }
  return *format;
}

Value importDequantizePacked(const OnnxNode& node, Builder& b) {
  const Format& format = formatOf(node);
  const DType dtype = node.dtype("output_dtype", DType::F32);
  if (!isFloat(dtype)) refuse("attribute 'output_dtype' is {}, not a float", toString(dtype));
  const Shape shape = checkedShape(b, toShape(node.integers("shape")));
  requireWithinLimits(shape);
  if (shape.empty() || shape.back().value() % format.elements != 0) {
    refuse("rows of {} are not whole blocks of {} elements", toString(shape), format.elements);
  }
  const Expr blocks = floorDiv(elementCount(shape), format.elements);
  const Value x = node.input(0);
  if (x->dtype() != DType::U8 || x->rank() != 1) {
    refuse("input 0 is {}, not a vector of bytes", toString(x->type));
  }
  const Value payload = b.conform(x, {blocks * format.bytes}, "the bytes given and those needed");
  const Value weights = format.decode({b, b.reshape(payload, {blocks, format.bytes})});
  return b.cast(b.reshape(weights, shape), dtype);
}

}  // namespace

Operators ggufOperators() {
  return {{"DequantizePacked", importDequantizePacked, "No `iq1`, `iq2` or `iq3` format"}};
}

}  // namespace salicon::frontend
