// cvt, and the conversions that other instructions are built from.
#include <cmath>
#include <limits>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/float8.h"
#include "tools/gpusim/instructions/floating.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

struct IntegerRange {
  explicit IntegerRange(Type type)
      : highest(~uint64_t{0} >> (64 - type.bits + (type.isSigned() ? 1 : 0))),
        lowest(type.isSigned() ? ~highest : 0) {}

  uint64_t highest;
  uint64_t lowest;
};

Value saturateInteger(Builder& builder, Value wide, Type from, Type to) {
  const IntegerRange range(to);
  const auto clamp = []<typename T>(T x, T low, T high) { return std::clamp(x, low, high); };
  if (!from.isSigned()) {
    return builder.compute(lanewiseAs<uint64_t>(clamp),
                           {wide, builder.wideConstant(0), builder.wideConstant(range.highest)});
  }
  const uint64_t highest = std::min<uint64_t>(range.highest, std::numeric_limits<int64_t>::max());
  return builder.compute(lanewiseAs<int64_t>(clamp),
                         {wide, builder.wideConstant(range.lowest), builder.wideConstant(highest)});
}

Value integerToInteger(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  const bool saturates = operation.take("sat");
  Value value = readInteger(operation, 1, from);
  if (saturates || to.isWide()) value = extendTo64(builder, value, from);
  if (saturates) value = saturateInteger(builder, value, from, to);
  return to.isWide() ? value : extendTo32(builder, value.lowHalf(), to);
}

Value integerToFloat(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  const Rounding rounding = takeRounding(operation);
  operation.take("ftz");
  const Lanewise convert =
      to == kF32 ? forInteger(from, []<typename T>(T x) { return static_cast<float>(x); })
                 : forInteger(from, []<typename T>(T x) { return static_cast<double>(x); });
  const Value value = builder.compute(convert, {readInteger(operation, 1, from)});
  roundLast(builder, rounding);
  return narrowFloat(builder, Clamp(operation).apply(builder, value), to, rounding);
}

/// A float operand as f32 or f64, after .ftz and rounding to a whole number.
class FloatReader {
 public:
  FloatReader(Operation& operation, Type type)
      : operation_(operation),
        type_(type),
        flushes_(operation.take("ftz")),
        wholeRounding_(operation.takeOneOf({"rni", "rzi", "rmi", "rpi"})) {}

  bool flushes() const { return flushes_; }

  Value read(size_t index, Type computed) const {
    Builder& builder = operation_.builder();
    Value value = operation_.read(index, type_);
    if (flushes_ && type_ == kF32) value = flushSubnormals(builder, value, kF32);
    value = widenFloat(builder, value, type_, 0, computed);
    if (!wholeRounding_) return value;
    const Lanewise kRoundings[] = {
        forFloat(computed, []<typename T>(T x) { return std::nearbyint(x); }),
        forFloat(computed, []<typename T>(T x) { return std::trunc(x); }),
        forFloat(computed, []<typename T>(T x) { return std::floor(x); }),
        forFloat(computed, []<typename T>(T x) { return std::ceil(x); })};
    return builder.compute(kRoundings[*wholeRounding_], {value});
  }

 private:
  Operation& operation_;
  Type type_;
  bool flushes_;
  std::optional<size_t> wholeRounding_;
};

Value floatToInteger(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  operation.take("sat");  // Implied.
  const IntegerRange range(to);
  const uint64_t signBit = to.isSigned() ? range.lowest : range.highest / 2 + 1;
  const uint64_t forNan = from.isWide() || to.isWide() ? signBit : 0;
  const auto convert = []<typename T>(double x, T low, T high, T nan) {
    if (std::isnan(x)) return nan;
    if (x <= static_cast<double>(low)) return low;
    return x >= static_cast<double>(high) ? high : static_cast<T>(x);
  };
  return builder.compute(
      forInteger(to, convert),
      {FloatReader(operation, from).read(1, kF64), builder.wideConstant(range.lowest),
       builder.wideConstant(range.highest), builder.wideConstant(forNan)});
}

Value floatToFloat(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  const Rounding rounding = takeRounding(operation);
  const FloatReader reader(operation, from);
  const Clamp clamp(operation);
  const auto convert = [&](size_t index) {
    const Value value = reader.read(index, from.isWide() || to.isWide() ? kF64 : kF32);
    const Value result = narrowFloat(builder, clamp.apply(builder, value), to, rounding);
    return reader.flushes() && to == kF32 ? flushSubnormals(builder, result, kF32) : result;
  };
  if (to.elements == 1) return convert(1);
  const Value high = convert(1);
  return packHalves(builder, convert(2), high);
}

Value floatToTensorFloat(Operation& operation) {
  const auto round = [](uint32_t bits, uint32_t tiesAway) {
    return nearestTensorFloat(bits, tiesAway != 0);
  };
  const Value tiesAway = operation.constant(operation.requireOneOf({"rn", "rna"}));
  return operation.compute(lanewise(round), {operation.read(1, kF32), tiesAway});
}

/// A pair from two f32 operands, the upper first, or from one f16x2.
Value floatsToFloat8(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  operation.require("rn");
  operation.require("satfinite");
  const Clamp clamp(operation);
  const auto element = [&](uint32_t index) {
    const bool isPaired = from.elements == 2;
    const Value source = operation.read(isPaired ? 1 : 2 - index, from);
    return clamp.apply(builder, widenFloat(builder, source, from, isPaired ? index : 0, kF32));
  };
  const auto e4m3 = [](float low, float high) {
    return nearestFloat8<3>(low) | nearestFloat8<3>(high) << 8;
  };
  const auto e5m2 = [](float low, float high) {
    return nearestFloat8<2>(low) | nearestFloat8<2>(high) << 8;
  };
  return builder.compute(to.kind == Type::E4M3 ? lanewise(e4m3) : lanewise(e5m2),
                         {element(0), element(1)});
}

Value float8ToHalves(Operation& operation, Type from, Type to) {
  Builder& builder = operation.builder();
  operation.require("rn");
  const Clamp clamp(operation);
  const Lanewise widen =
      from.kind == Type::E4M3
          ? lanewise([](uint32_t pair, uint32_t shift) { return widenE4M3(pair >> shift); })
          : lanewise([](uint32_t pair, uint32_t shift) { return widenE5M2(pair >> shift); });
  const auto element = [&](uint32_t shift) {
    const Value value = builder.compute(widen, {operation.read(1, from), builder.constant(shift)});
    return narrowFloat(builder, clamp.apply(builder, value), to, Rounding::Nearest);
  };
  const Value low = element(0);
  return packHalves(builder, low, element(8));
}

void decodeConvert(Operation& operation) {
  const Type to = operation.takeType();
  const Type from = operation.takeType();
  if (to.kind == Type::TensorFloat) return operation.write(to, floatToTensorFloat(operation));
  if (to.isFloat8()) return operation.write(to, floatsToFloat8(operation, from, to));
  if (from.isFloat8()) return operation.write(to, float8ToHalves(operation, from, to));
  const auto convert = from.isFloat() ? (to.isFloat() ? floatToFloat : floatToInteger)
                                      : (to.isFloat() ? integerToFloat : integerToInteger);
  operation.write(to, convert(operation, from, to));
}

}  // namespace

Value readInteger(Operation& operation, size_t index, Type type) {
  return extendTo32(operation.builder(), operation.read(index, type), type);
}

Value widenFloat(Builder& builder, Value value, Type type, uint32_t element, Type computed) {
  if (element == 1) value = upperHalf(builder, value);
  if (type.isHalf()) {
    value = builder.compute(type.kind == Type::BrainFloat
                                ? lanewise([](uint32_t bits) { return widenBrain(bits); })
                                : lanewise([](uint32_t bits) { return widenHalf(bits); }),
                            {value});
  }
  if (!computed.isWide() || value.isWide()) return value;
  return builder.compute(lanewise([](float x) { return double{x}; }), {value});
}

Value narrowFloat(Builder& builder, Value value, Type type, Rounding rounding) {
  if (!type.isHalf()) {
    if (type.isWide() || !value.isWide()) return value;
    value = builder.compute(lanewise([](double x) { return static_cast<float>(x); }), {value});
    roundLast(builder, rounding);
    return value;
  }
  const bool isBrain = type.kind == Type::BrainFloat;
  if (!value.isWide() && rounding == Rounding::Nearest) {
    return builder.compute(isBrain ? lanewise([](float x) { return nearestBrain(x); })
                                   : lanewise([](float x) { return nearestHalf(x); }),
                           {value});
  }
  const auto round = [](double x, uint32_t mantissaBits, uint32_t direction) {
    return roundTo16(x, mantissaBits, static_cast<Rounding>(direction));
  };
  return builder.compute(lanewise(round),
                         {widenFloat(builder, value, kF32, 0, kF64),
                          builder.constant(isBrain ? kBrainMantissaBits : kHalfMantissaBits),
                          builder.constant(static_cast<uint32_t>(rounding))});
}

Opcodes convertOpcodes() { return {{"cvt", decodeConvert}}; }

}  // namespace salicon::gpusim
